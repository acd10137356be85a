import { button, empty, faint, h, inspect, show } from './dom.js';

/** @typedef {import('./dom.js').Child} Child */
/** @template T @typedef {{title: Child, cell: (row: T) => Child, numeric?: boolean, wide?: boolean}} Column */

export const SHOWN_ROWS = 200;

/** @param {unknown} value */
export const code = (value) => h('code', {}, JSON.stringify(value)?.slice(0, 300));

/**
 * @template T
 * @param {Column<T>[]} columns @param {T[]} rows
 * @param {{none: string, open?: (row: T) => void, isFresh?: (row: T) => boolean}} options
 */
export function table(columns, rows, { none, open, isFresh }) {
  if (!rows.length) return empty(none);
  const aligned = (/** @type {Column<T>} */ column) => ({ class: column.wide ? 'wide' : column.numeric && 'number' });
  const line = (/** @type {T} */ row) => h('tr', {
    class: isFresh?.(row) && 'fresh',
    tabindex: open && 0,
    onclick: open && (() => getSelection()?.isCollapsed !== false && open(row)),
    onkeydown: open && ((/** @type {KeyboardEvent} */ event) => {
      if (event.key !== 'Enter' || event.target !== event.currentTarget) return;
      event.preventDefault(); // Or the same press would close the drawer.
      open(row);
    }),
  }, ...columns.map((column) => h('td', aligned(column), column.cell(row))));
  return h('table', {},
    h('thead', {}, h('tr', {}, ...columns.map((column) => h('th', aligned(column), column.title)))),
    h('tbody', {}, ...rows.map(line)));
}

/** A query's item as a row: anything but an object has the one column "value". @param {any} item @returns {Record<string, any>} */
export const asRecord = (item) => (item && typeof item === 'object' && !Array.isArray(item) ? item : { value: item });

/** The columns of the first rows, and those of them that hold only numbers. @param {Record<string, any>[]} records */
export function columnsOf(records) {
  const sample = records.slice(0, SHOWN_ROWS);
  const names = [...new Set(sample.flatMap(Object.keys))].slice(0, 60);
  const holds = (/** @type {string} */ name) => new Set(sample.map((record) => record[name]).filter((value) => value != null).map((value) => typeof value));
  const only = (/** @type {'number' | 'string'} */ type) => names.filter((name) => holds(name).size === 1 && holds(name).has(type));
  return { names, numbers: only('number'), texts: only('string') };
}

/** A whole number may be a year or an id, so it keeps its digits as they are. @param {unknown} value */
function cellOf(value) {
  if (value === null) return faint('null');
  if (typeof value === 'object') return code(value);
  if (typeof value === 'number' && !Number.isInteger(value)) return Math.abs(value) < 0.1 ? value.toPrecision(2) : value.toFixed(2);
  return String(value ?? '').slice(0, 300);
}

/** A sortable table of any items, which marks the rows that are new since the last call. */
export function itemTable() {
  const element = h('div', { class: 'scroll' });
  let order = { name: '', sign: 0 };
  /** @type {Set<string> | undefined} */
  let known;

  /** @param {any[]} items */
  function draw(items, marks = true) {
    const records = items.map(asRecord);
    const { names, numbers } = columnsOf(records);
    const { name: by, sign } = order;
    if (sign) records.sort((a, b) => sign * (Number(a[by] > b[by]) - Number(a[by] < b[by])));
    const shown = records.slice(0, SHOWN_ROWS);
    const columns = names.map((name) => ({
      title: button(name + (name === by && sign ? (sign > 0 ? ' ↑' : ' ↓') : ''), () => {
        order = { name, sign: name === by ? -sign || 1 : 1 };
        draw(items, false);
      }),
      cell: (/** @type {Record<string, any>} */ record) => cellOf(record[name]),
      numeric: numbers.includes(name),
    }));
    show(element, table(columns, shown, {
      none: 'No rows.',
      open: (record) => inspect('Row', { JSON: record }),
      isFresh: (record) => marks && known?.has(JSON.stringify(record)) === false,
    }));
    known = new Set(shown.map((record) => JSON.stringify(record)));
  }
  return { element, draw };
}
