// Makes the files beside it with @jarenjs/db 0.91.4: each NAME.sqlite, and in NAME.json its model and
// what that package reads from it. Run a copy where the package is installed, with Node 24:
//   node write.mjs FOLDER
import fs from 'node:fs';
import { DatabaseSync } from 'node:sqlite';
import { openStore } from '@jarenjs/db';
import { nodeDriver } from '@jarenjs/db/node';

async function write(name, tables, fill) {
  const path = `${process.argv[2]}/${name}.sqlite`, model = { $model: '0.1', ...tables };
  fs.rmSync(path, { force: true });
  const store = await openStore(model, { driver: nodeDriver(), path });
  const read = await fill(store);
  await store.close();
  new DatabaseSync(path).exec('PRAGMA journal_mode = DELETE; PRAGMA page_size = 512; VACUUM');
  const wellFormed = (_, value) => (typeof value === 'string' ? value.toWellFormed() : value);
  fs.writeFileSync(`${process.argv[2]}/${name}.json`, `${JSON.stringify({ model, ...read }, wellFormed)}\n`);
}

const typed = (type, directives, more) => ({ type, ...more, ...(directives && { 'x-entity': directives }) });
const relation = (declared) => ({ 'x-entity': { relation: declared } });
const entity = (properties) => ({ schema: { type: 'object', properties } });

await write('collections', { collections: {
  orders: {
    key: '/id',
    schema: { type: 'object', properties: { id: typed('string'), total: typed('number'), code: typed('string') } },
    indexes: [{ name: 'by_total', path: '$.total' }, { name: 'by_code', path: '$.code', unique: true },
      { name: 'by_place', path: ['$.to.city', '$.lines[0]'] }],
  },
  mixed: { key: '/id', schema: {} },
  notes: { key: null, identity: 'integer', schema: {} },
} }, async (store) => {
  const documents = {
    orders: [{ id: 'a', total: 0.1 + 0.2, code: 'é😀', to: { city: 'Oslo' }, lines: [1, null, { x: [] }] },
      { id: 'b', total: 1e21, text: 'q"\\\n\u0000\u2028', half: '\ud83d a \ude00 \\ud83d \ud83d😀' }],
    mixed: ['five', 5, -7, 0.5, 1e-4, 1e-5, 1.5e-7, 1e16, 1e17, 1e21, 1e300, 5e-324, 49.47, 1 / 3, 0.1 + 0.2]
      .map((id) => ({ id })),
    notes: [{ text: 'one' }, [1, 2], 'plain'],
  };
  const gets = [];
  for (const [from, all] of Object.entries(documents))
    for (const document of all) {
      const key = await store.collection(from).insert(document);
      gets.push({ from, key: document.id ?? key, found: await store.collection(from).get(document.id ?? key) });
    }
  return { gets, loads: [] };
});

await write('entities', { entities: {
  User: entity({
    id: typed('string', { key: true, default: 'uuid' }),
    email: typed('string', { unique: true }),
    score: typed('number', { index: true }),
    active: typed('boolean'),
    role: typed('string', null, { enum: ['admin', 'guest'] }),
    joined: typed('string', { column: 'integer', index: true }, { format: 'date-time' }),
    motto: typed(['string', 'null'], { column: 'json' }),
    profile: typed('object'),
    cardId: typed('integer'),
    card: relation({ to: 'Card', via: 'cardId', onDelete: 'setNull' }),
    posts: relation({ to: 'Post', many: true, via: 'authorId', onDelete: 'cascade' }),
  }),
  Post: entity({
    id: typed('integer', { key: true, default: 'auto' }),
    stars: typed('integer'),
    tags: relation({ to: 'Tag', many: true }),
  }),
  Tag: entity({ name: typed('string', { key: true }), posts: relation({ to: 'Post', many: true }) }),
  Card: entity({ id: typed('integer', { key: true }), version: typed('integer', { version: true }) }),
  Seat: entity({ row: typed('string', { key: true }), number: typed('integer', { key: true }) }),
} }, async (store) => {
  const documents = {
    Card: [{ id: 7 }],
    Tag: [{ name: 'c++' }, { name: 'sql' }],
    Seat: [{ row: 'F', number: 2, note: 'aisle' }],
    User: [{ id: 'ada', email: 'a@example.org', score: 0.1 + 0.2, active: false, role: 'admin', cardId: 7,
      joined: '2026-01-05T10:00:00.25Z', motto: null, profile: { langs: ['en', null] } }, { id: 'lin' }],
    Post: [{ id: 1, authorId: 'ada', stars: 5, tags: ['c++', 'sql'] }, { id: 2, authorId: 'ada', tags: ['sql'] },
      { id: 3, authorId: 'lin', stars: 1 }],
  };
  const gets = [], loads = [];
  for (const [from, all] of Object.entries(documents)) for (const one of all) store.entity(from).add(one);
  await store.saveChanges();
  for (const [from, all] of Object.entries(documents))
    for (const { id, name, row, number } of all) {
      const key = id ?? name ?? { row, number };
      gets.push({ from, key, found: await store.entity(from).asNoTracking().get(key) });
    }
  for (const [from, spec] of [
    ['User', { include: { card: true, posts: { include: { tags: true } } } }],
    ['User', { where: { $ge: ['$it.joined', '2026-01-01T00:00:00Z'] }, include: { posts: { count: true } } }],
    ['Tag', { include: { posts: { orderBy: { $key: '$it.stars', $dir: 'desc' }, take: 1 } } }],
    ['Post', { orderBy: '$it.id', after: 1, take: 1 }],
  ]) loads.push({ from, spec, found: await store.entity(from).asNoTracking().load(spec) });
  return { gets, loads };
});
