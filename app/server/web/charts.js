import { address, empty, figure, h, icon, svg } from './dom.js';

export const SHOWN_BARS = 12;

/** @param {{label: unknown, value: number}[]} items */
export function bars(items) {
  if (!items.length) return empty('Nothing to chart yet.');
  const low = Math.min(0, ...items.map((item) => item.value));
  const span = Math.max(0, ...items.map((item) => item.value)) - low || 1;
  const percent = (/** @type {number} */ length) => `${(100 * length) / span}%`;
  return h('div', { class: 'bars padded' }, ...items.flatMap(({ label, value }) => [
    h('span', {}, typeof label === 'string' ? label : JSON.stringify(label ?? null)),
    h('div', {}, h('div', { class: value < 0 ? 'bar negative' : 'bar', style: { width: percent(Math.abs(value)), marginLeft: percent(Math.min(value, 0) - low) } })),
    h('span', { class: 'number faint' }, figure(value)),
  ]));
}

/** The least of 2, 4, 6, 8 or 10 times a power of ten that holds `value`. @param {number} value */
function ceiling(value) {
  const step = 2 * 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return Math.ceil(Math.max(value, 1) / step) * step;
}

/** An area chart that ends now. @param {{at: number, value: number}[]} points @param {string} label */
export function series(points, label, tone = '') {
  const end = points.at(-1)?.at ?? 0;
  const seconds = 10 * Math.max(1, Math.round((end - (points[0]?.at ?? 0)) / 10_000));
  const shown = points.filter((point) => point.at >= end - 1000 * seconds);
  const top = ceiling(Math.max(0, ...shown.map((point) => point.value)));
  const places = shown.map(({ at, value }) => [100 - (end - at) / (10 * seconds), 100 - (100 * value) / top]);
  const line = `M${places.join('L')}`;
  return h('div', { class: `series padded ${tone}`, role: 'img', 'aria-label': label },
    h('div', { class: 'scale' }, ...[top, top / 2, 0].map((mark) => h('span', {}, figure(mark)))),
    svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none' },
      svg('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }),
      places.length > 0 && svg('path', { class: 'area', d: `${line}V100H${places[0][0]}Z` }),
      places.length > 0 && svg('path', { d: line })),
    h('div', { class: 'times' }, ...[`${seconds} s ago`, `${seconds / 2} s ago`, 'now'].map((text) => h('span', {}, text))));
}

const NODE = { width: 192, height: 56, across: 244, down: 76 };

/** Collections, and the views that are made from them, from left to right. @param {import('./monitor.js').Status} status */
export function tree({ collections, views }) {
  const viewsByName = new Map(views.map((view) => [view.name, view]));
  const sourcesOf = (/** @type {string} */ name) => viewsByName.get(name)?.sources ?? [];
  const readersOf = (/** @type {string} */ name) => views.filter((view) => view.sources?.includes(name));
  /** @type {(name: string) => number} */
  const depthOf = (name) => Math.max(0, ...sourcesOf(name).map((source) => 1 + depthOf(source)));
  // A collection stands just before its first reader, so that its line crosses no other box.
  const columnOf = (/** @type {string} */ name) =>
    (viewsByName.has(name) ? depthOf(name) : Math.min(...readersOf(name).map((view) => depthOf(view.name))) - 1);

  /** @type {number[]} */
  const filled = [];
  const places = new Map([...viewsByName.keys(), ...collections.filter((name) => readersOf(name).length)].map((name) => {
    const column = columnOf(name);
    filled[column] = (filled[column] ?? 0) + 1;
    return [name, { x: column * NODE.across, y: (filled[column] - 1) * NODE.down }];
  }));

  const edges = [...places].flatMap(([name, to]) => sourcesOf(name).map((source) => {
    const from = places.get(source) ?? to;
    const [start, middle] = [from.x + NODE.width, NODE.height / 2];
    const bend = (start + to.x) / 2;
    return svg('path', { d: `M${start} ${from.y + middle}C${bend} ${from.y + middle} ${bend} ${to.y + middle} ${to.x} ${to.y + middle}m-6-4 6 4-6 4` });
  }));
  const nodes = [...places].map(([name, { x, y }]) => {
    const view = viewsByName.get(name);
    const section = view ? 'views' : 'collections';
    const style = { left: `${x}px`, top: `${y}px`, width: `${NODE.width}px`, height: `${NODE.height}px` };
    return h('a', { class: view && 'view', href: address(section, name), style }, icon(section), h('b', {}, name),
      h('small', { class: 'faint' }, view ? `${view.mode} · ${view.lag ? `${figure(view.lag)} behind` : 'current'}` : 'collection'));
  });
  const extent = (/** @type {'x' | 'y'} */ axis) => Math.max(...[...places.values()].map((place) => place[axis]));
  return h('div', { class: 'tree', style: { width: `${extent('x') + NODE.width}px`, height: `${extent('y') + NODE.height}px` } },
    svg('svg', {}, ...edges), ...nodes);
}
