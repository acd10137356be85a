import { quoted } from './data-pages.js';
import { button, card, counted, empty, faint, h, heading, problem, row, show } from './dom.js';
import { itemTable, SHOWN_ROWS } from './table.js';

/** @param {string} text */
function requestFor(text) {
  if (/^[{["]/.test(text)) return { query: JSON.parse(text) };
  return text.startsWith('$') ? { query: text } : { sql: text };
}

/** @param {import('./monitor.js').Context} context */
export function queryPage({ db, monitor }) {
  const editor = h('textarea', { 'aria-label': 'Query', spellcheck: 'false' });
  editor.value = sessionStorage.getItem('query') ?? `select *\nfrom ${quoted(monitor.status.collections[0] ?? '')}\nlimit 20`;
  const trouble = problem();
  const outcome = h('div', {}, card('Result', null, empty('Run a query to see its rows.')));
  let latest = 0;

  /** @param {boolean} explain */
  async function run(explain) {
    const mine = ++latest;
    const start = performance.now();
    sessionStorage.setItem('query', editor.value);
    try {
      const answer = await db.request('POST', '/v1/query', { ...requestFor(editor.value.trim()), explain });
      if (mine !== latest) return;
      trouble.report();
      show(outcome, explain ? card('Plan', null, h('div', { class: 'padded' }, facts(answer))) : resultCard(answer.rows, performance.now() - start));
    } catch (error) {
      if (mine !== latest) return;
      trouble.report(error);
      show(outcome);
    }
  }

  editor.addEventListener('keydown', (event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && run(false));
  return [heading('Query', 'A SELECT, or a query document in JSON'),
    h('section', { class: 'card editor' }, editor, h('footer', { class: 'row' }, faint('Ctrl+Enter runs it'),
      row(button('Explain', () => run(true)), button('Run', () => run(false), 'primary')))),
    trouble.element, outcome];
}

/** @param {any[]} items @param {number} ms */
function resultCard(items, ms) {
  const rows = itemTable();
  rows.draw(items);
  return card('Result', faint(`${items.length > SHOWN_ROWS ? `${SHOWN_ROWS} of ` : ''}${counted(items.length, 'row')} in ${Math.round(ms)} ms`), rows.element);
}

/** A part of a plan, without its empty members. @param {unknown} part @returns {HTMLElement} */
function facts(part) {
  if (Array.isArray(part) && part.some((item) => item && typeof item === 'object')) return h('div', { class: 'steps' }, ...part.map(facts));
  if (Array.isArray(part)) return h('pre', {}, part.map(String).join(', '));
  if (!part || typeof part !== 'object') return h('pre', {}, String(part));
  const members = Object.entries(part).filter(([, value]) => value !== null && value.length !== 0);
  return h('div', { class: 'facts' }, ...members.flatMap(([name, value]) => [faint(name), facts(value)]));
}
