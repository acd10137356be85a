import { badge, button, card, choice, eachFrame, faint, h, heading, inspect, moment, problem, show } from './dom.js';
import { code, SHOWN_ROWS, table } from './table.js';

const ALL = 'All collections';

/** Of a modification, only the members that differ. @param {any} change */
function summary({ oldImage, newImage }) {
  if (!oldImage || !newImage || typeof newImage !== 'object') return code(newImage ?? oldImage);
  const text = (/** @type {unknown} */ value) => JSON.stringify(value) ?? '–';
  const differences = Object.keys({ ...oldImage, ...newImage }).filter((name) => text(oldImage[name]) !== text(newImage[name]));
  return h('code', {}, differences.map((name) => `${name}: ${text(oldImage[name])} → ${text(newImage[name])}`).join(', ').slice(0, 300));
}

/** @type {import('./table.js').Column<any>[]} */
const COLUMNS = [
  { title: 'Position', cell: (change) => faint(String(Number(change.sequenceNumber))) },
  { title: 'Time', cell: (change) => moment(change.approximateCreationTime) },
  { title: 'Event', cell: (change) => badge(change.eventName) },
  { title: 'In', cell: (change) => change.table },
  { title: 'Key', cell: ({ keys }) => `${keys.pk} ${keys.sk}` },
  { title: 'Change', wide: true, cell: summary },
];

/** @param {import('./monitor.js').Context} context */
export function changesPage({ db, monitor, signal }) {
  const [trouble, body] = [problem(), h('div', { class: 'scroll' })];
  /** @type {any[]} */
  let changes = [];
  let drawn = Infinity;
  let paused = false;
  let stop = () => {};
  signal.addEventListener('abort', () => stop());

  const draw = eachFrame(() => {
    if (paused) return;
    show(body, table(COLUMNS, changes.toReversed(), {
      none: 'No recent changes. New ones appear here as they commit.',
      open: (change) => inspect(`${change.table} ${change.keys.pk}`, { Before: change.oldImage, After: change.newImage }),
      isFresh: (change) => Number(change.sequenceNumber) > drawn,
    }));
    drawn = Number(changes.at(-1)?.sequenceNumber ?? Infinity);
  });

  /** @param {string} source @param {number} [after] */
  function follow(source, after) {
    stop();
    changes = [];
    trouble.report();
    draw(null);
    stop = db.changes({ after, from: source === ALL ? [] : [source] }, (change) => {
      if (changes.push(change) > SHOWN_ROWS) changes.shift();
      draw(null);
    }, { onError: (error) => ('code' in error && error.code === 'MR2009' ? follow(source) : trouble.report(error)) });
  }

  const recent = (/** @type {string} */ source) => follow(source, Math.max(0, monitor.status.position - 1000));
  const pause = button('Pause', () => {
    paused = !paused;
    pause.textContent = paused ? 'Resume' : 'Pause';
    draw(null);
  });
  recent(ALL);
  const { collections, views } = monitor.status;
  return [heading('Changes', 'Every commit, as it happens', choice('Source', [ALL, ...collections, ...views.map((view) => view.name)], recent), pause),
    trouble.element, card('Newest first', null, body)];
}
