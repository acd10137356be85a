// Builds the page's parts. Strings only ever become text nodes, so stored text stays text.

/** @typedef {Node | string | false | null | undefined} Child */

/** @template {Element} E @param {E} element @param {Record<string, any>} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice(2), value);
    else if (name === 'style' && element instanceof HTMLElement) Object.assign(element.style, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  show(element, ...children);
  return element;
}

/** @param {Element} parent @param {Child[]} children */
export function show(parent, ...children) {
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, any>} attributes @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Record<string, any>} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const ICONS = {
  overview: 'M3 12h4l3-8 4 16 3-8h4',
  query: 'M5 7l5 5-5 5M12 18h7',
  changes: 'M4 8h15l-4-4M20 16H5l4 4',
  jobs: 'M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5',
  consumers: 'M3 13l3-8h12l3 8v6H3zM3 13h5l2 3h4l2-3h5',
  views: 'M5 20V11M12 20V4M19 20v-6',
  collections: 'M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0',
};

/** @typedef {keyof typeof ICONS} Section */

/** @param {Section} name */
export const icon = (name) => svg('svg', { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: ICONS[name] }));

/** @param {Section} section @param {string} [name] */
export const address = (section, name) => `#/${section}${name === undefined ? '' : `/${encodeURIComponent(name)}`}`;

/** @type {Record<string, string>} */
const TONES = {
  done: 'good', active: 'good', incremental: 'good', INSERT: 'good', Live: 'good',
  running: 'info', snapshot: 'info', rerun: 'info', MODIFY: 'info',
  waiting: 'warn', backfilling: 'warn', abandoned: 'warn', Reconnecting: 'warn',
  dead: 'bad', unfit: 'bad', 'cut off': 'bad', REMOVE: 'bad',
};

/** @param {string} text */
export const badge = (text, tone = TONES[text] ?? '') => h('span', { class: `badge ${tone}` }, text);

/** @param {Child[]} children */
export const faint = (...children) => h('span', { class: 'faint' }, ...children);

/** @param {Child[]} children */
export const row = (...children) => h('div', { class: 'row' }, ...children);

/** @param {string} text */
export const empty = (text) => h('p', { class: 'empty' }, text);

/** @param {string} title @param {Child} about @param {Child[]} tools */
export const heading = (title, about, ...tools) => h('header', {}, h('div', {}, h('h1', {}, title), faint(about)), row(...tools));

/** @param {string | Node} title @param {Child} tools @param {Child[]} body */
export const card = (title, tools, ...body) =>
  h('section', { class: 'card' }, h('header', {}, typeof title === 'string' ? h('h2', {}, title) : title, tools), ...body);

/** @param {string} label @param {() => unknown} act */
export const button = (label, act, kind = '') => h('button', {
  type: 'button',
  class: kind,
  onclick: (/** @type {Event} */ event) => {
    event.stopPropagation();
    act();
  },
}, label);

/** @param {string} label @param {string[]} options @param {(chosen: string) => void} onChange */
export function choice(label, options, onChange, chosen = options[0]) {
  const select = h('select', { 'aria-label': label, onchange: () => onChange(select.value) },
    ...options.map((option) => h('option', { value: option, selected: option === chosen }, option)));
  return select;
}

/** A place for an error, which is hidden while there is none. */
export function problem() {
  const element = h('p', { class: 'problem', role: 'alert', hidden: true });
  /** @param {unknown} [error] */
  const report = (error) => {
    element.hidden = !error;
    element.textContent = error instanceof Error ? error.message : '';
  };
  return { element, report };
}

/** Opens a drawer with a block of text or JSON for each part. @param {string} title @param {Record<string, unknown>} parts */
export function inspect(title, parts) {
  const blocks = Object.entries(parts).filter(([, value]) => value !== undefined)
    .flatMap(([name, value]) => [h('h2', {}, name), h('pre', {}, typeof value === 'string' ? value : JSON.stringify(value, null, 2))]);
  /** @type {HTMLDialogElement} */
  const drawer = h('dialog', { 'aria-label': title, onclose: () => drawer.remove(), onclick: (/** @type {Event} */ event) => event.target === drawer && drawer.close() },
    h('div', {}, h('header', { class: 'row' }, h('h1', {}, title), button('Close', () => drawer.close())), ...blocks));
  document.body.append(drawer);
  drawer.showModal();
}

/** Calls `draw` only when the data differs from last time, so that focus and clicks survive a poll. */
export function whenChanged() {
  let last = '';
  return (/** @type {unknown} */ data, /** @type {() => void} */ draw) => {
    const text = JSON.stringify(data);
    if (text !== last) draw();
    last = text;
  };
}

/** Runs `draw` at most once a frame, with the latest argument. @template T @param {(latest: T) => void} draw */
export function eachFrame(draw) {
  /** @type {T[]} */
  let waiting = [];
  // A row that is replaced while it is pressed gets no click.
  const frame = () => void requestAnimationFrame(() => (document.querySelector('table:active') ? frame() : draw(waiting.splice(0)[0])));
  return (/** @type {T} */ latest) => {
    if (!waiting.length) frame();
    waiting = [latest];
  };
}

const rounded = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });

/** @param {number} number */
export const figure = (number) => (Math.abs(number) < 1 ? String(Number(number.toPrecision(3))) : rounded.format(number));

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @param {string} [time] */
export function moment(time) {
  if (!time) return '';
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}
