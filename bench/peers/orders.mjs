// The order documents, with their schema and queries. bench/orders.cpp generates the same bytes.
import { pick, range, sum } from './measure.mjs';

export const DOCS = 100_000;

const STATUSES = ['placed', 'paid', 'packed', 'shipped', 'delivered'];
export const orderId = (i) => `ord-${String(i).padStart(8, '0')}`;
export const customerId = (c) => `cust-${String(c).padStart(6, '0')}`;
export const order = (i, customer = i % 1000) => ({
  id: orderId(i),
  customerId: customerId(customer),
  status: STATUSES[pick(i, 5)],
  total: 100 + pick(i + 1e6, 99_900),
  placedAt: new Date(1_750_000_000_000 + i * 1000).toISOString(),
  items: range(3).map((k) => ({ sku: `SKU-${10_000_000 + pick(i * 3 + k, 5000)}-STD`, quantity: 1 + k, price: 1000 + pick(i + k, 9000) })),
});
export const orders = (n, customers = 1000) => range(n).map((i) => order(i, i % customers));
const object = (properties) => ({ type: 'object', required: Object.keys(properties), properties });
export const STRING = { type: 'string' }, COUNT = { type: 'integer', minimum: 0 };
export const ORDER_SCHEMA = object({
  id: STRING, customerId: STRING, status: { type: 'string', enum: STATUSES }, total: COUNT, placedAt: STRING,
  items: { type: 'array', minItems: 1, items: object({ sku: STRING, quantity: COUNT, price: COUNT }) },
});
export const ORDER_MODEL = { collections: { orders: { schema: ORDER_SCHEMA, key: '/id', indexes: [
  { name: 'by_customer', path: '$.customerId' }, { name: 'by_status', path: '$.status' },
] } } };

/** The i-th random change of one order's total, mirrored into `docs`. */
export function change(docs, i) {
  const at = pick(i, docs.length), before = docs[at];
  return [before, (docs[at] = { ...before, total: before.total + 1 })];
}

/** Rows of {key, n, total} as a comparable object, and the same computed from documents. */
export const byKey = (rows) => Object.fromEntries([...rows].map((r) => [r.key, [r.n, r.total]]));
export const groups = (docs, field) => byKey(Object.entries(Object.groupBy(docs, (d) => d[field]))
  .map(([key, ds]) => ({ key, n: ds.length, total: sum(ds, (d) => d.total) })));

export const ALL = { it: '$[*]' };
export const latestQuery = (customer) => ({ $subsequence: [{
  $for: ALL, $where: { $eq: ['$it.customerId', customer] }, $orderby: [{ $key: '$it.placedAt', $dir: 'desc' }], $return: '$it',
}, 0, 20] });
export const groupQuery = (field) => ({
  $for: ALL, $groupby: { g: `$it.${field}` }, $return: { key: '$g', n: { $count: '$it' }, total: { $sum: '$it.total' } },
});
