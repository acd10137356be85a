// A view or a collection, as a live chart and a live table.
import { bars, SHOWN_BARS } from './charts.js';
import { badge, card, choice, counted, eachFrame, faint, figure, h, heading, problem, row, show, whenChanged } from './dom.js';
import { asRecord, columnsOf, itemTable, SHOWN_ROWS } from './table.js';

/** @typedef {import('./monitor.js').Context} Context */

/** @param {string} name */
export const quoted = (name) => `"${name.replaceAll('"', '""')}"`;

/**
 * Draws the results whenever they change, until `signal` aborts. A browser allows all its tabs
 * six connections, so a page follows all its queries on one.
 * @param {Context['db']} db @param {Record<string, import('./millrace.js').LiveQuery>} queries @param {AbortSignal} signal
 * @param {(error?: unknown) => void} report @param {(results: Record<string, import('./millrace.js').LiveResult>) => void} draw
 */
function follow(db, queries, signal, report, draw) {
  signal.addEventListener('abort', db.live(queries, eachFrame((results) => {
    if (signal.aborted) return;
    report(Object.values(results).find((result) => result.error)?.error);
    draw(results);
  }), { onError: report }));
}

function chartCard() {
  const [tools, body] = [row(), h('div')];
  const element = card('Chart', tools, body);
  element.hidden = true;
  return { element, tools, body };
}

/** @param {Context} context */
export function viewPage({ db, monitor, name, signal }) {
  const about = monitor.status.views.find((view) => view.name === name);
  const [trouble, rows, chart, count, update] = [problem(), itemTable(), chartCard(), faint(), whenChanged()];
  const axes = { label: '', value: '' };
  /** @type {Record<string, any>[]} */
  let records = [];

  const drawChart = () => show(chart.body, bars(records.map((record) => ({ label: record[axes.label], value: record[axes.value] ?? 0 }))
    .sort((a, b) => b.value - a.value).slice(0, SHOWN_BARS)));
  /** @param {'label' | 'value'} axis @param {string[]} options */
  const axisChoice = (axis, options, first = options[0]) => {
    if (!options.includes(axes[axis])) axes[axis] = first;
    return choice(`Chart ${axis}`, options, (chosen) => {
      axes[axis] = chosen;
      drawChart();
    }, axes[axis]);
  };

  follow(db, { all: { view: name } }, signal, trouble.report, ({ all: { rows: items, position } }) => {
    records = items.map(asRecord);
    const { names, numbers } = columnsOf(records);
    chart.element.hidden = !numbers.length || names.length < 2;
    update([names, numbers], () => show(chart.tools,
      faint('Highest'), axisChoice('value', numbers, numbers.find((one) => one !== names[0])), faint('by'), axisChoice('label', names)));
    if (!chart.element.hidden) drawChart();
    rows.draw(items);
    count.textContent = `${items.length > SHOWN_ROWS ? `${SHOWN_ROWS} of ` : ''}${counted(items.length, 'row')} at position ${figure(position)}`;
  });
  return [heading(name, `A view of ${about?.sources?.join(' and ') ?? 'nothing'}`, about && badge(about.mode)),
    trouble.element, chart.element, card('Rows', count, rows.element)];
}

/** The column that sorts a sample into the fewest groups, and more than one. @param {Record<string, any>[]} records @param {string[]} names */
function likelyCategory(records, names) {
  const groups = (/** @type {string} */ name) => new Set(records.map((record) => record[name])).size;
  return names.filter((name) => groups(name) > 1).sort((a, b) => groups(a) - groups(b))[0] ?? names[0];
}

/** @param {Context} context */
export function collectionPage({ db, name, signal }) {
  const [trouble, rows, chart, count] = [problem(), itemTable(), chartCard(), faint()];
  let following = new AbortController();
  signal.addEventListener('abort', () => following.abort());

  /** @param {string} [sql] The chart's query. */
  function start(sql) {
    following.abort();
    following = new AbortController();
    const queries = { first: { sql: `select * from ${quoted(name)} limit ${SHOWN_ROWS}` }, ...(sql && { top: { sql } }) };
    follow(db, queries, following.signal, trouble.report, ({ first, top }) => {
      rows.draw(first.rows);
      count.textContent = `${first.rows.length === SHOWN_ROWS ? 'the first ' : ''}${counted(first.rows.length, 'document')}`;
      if (top) show(chart.body, bars(top.rows));
      else offerChart(first.rows.map(asRecord));
    });
  }

  /** @param {Record<string, any>[]} sample */
  function offerChart(sample) {
    const { numbers, texts } = columnsOf(sample);
    const categories = [...texts, ...numbers];
    if (!categories.length) return;
    const measures = new Map([['count', 'count(*)']]);
    for (const column of numbers) {
      for (const how of ['sum', 'avg', 'max']) measures.set(`${how} of ${column}`, `${how}(${quoted(column)})`);
    }
    const group = choice('Chart label', categories, restart, likelyCategory(sample, texts));
    const measure = choice('Chart value', [...measures.keys()], restart);
    function restart() {
      start(`select ${quoted(group.value)} as "label", coalesce(${measures.get(measure.value)}, 0) as "value" from ${quoted(name)}
        group by 1 order by 2 desc limit ${SHOWN_BARS}`);
    }
    show(chart.tools, faint('Highest'), measure, faint('by'), group);
    chart.element.hidden = false;
    restart();
  }

  start();
  return [heading(name, 'A collection'), trouble.element, chart.element, card('Documents', count, rows.element)];
}
