// Jobs, and consumers with their dead letters.
import { badge, button, card, choice, faint, figure, h, heading, inspect, moment, problem, show, whenChanged } from './dom.js';
import { total } from './monitor.js';
import { code, table } from './table.js';

/** @typedef {import('./monitor.js').Context} Context */

const PAGE_SIZE = 50;
const STATES = ['waiting', 'running', 'done', 'dead', 'cancelled'];
const ALL = 'All kinds';

/** @param {string} title @param {string} member @returns {import('./table.js').Column<any>} */
const counter = (title, member) => ({ title, numeric: true, cell: (item) => (item[member] ? figure(item[member]) : faint('0')) });

/**
 * Keeps a list from the server current, and runs the actions on its items.
 * @param {Context} context @param {() => Promise<any[]>} load @param {(items: any[]) => void} draw
 */
function polledList({ db, monitor, signal }, load, draw) {
  const [trouble, update] = [problem(), whenChanged()];
  let latest = 0;
  async function refresh() {
    const mine = ++latest;
    // The frame shows a lost connection.
    const items = await load().catch((error) => void (error.status === 403 && trouble.report(error)));
    if (items && mine === latest) update(items, () => draw(items));
  }
  monitor.watch(refresh, signal);
  /** @param {string} label @param {string} path @param {object} [body] @param {string} [question] */
  const action = (label, path, body, question) => button(label, async () => {
    if (question && !confirm(question)) return;
    await db.request('POST', path, body).then(() => trouble.report(), trouble.report);
    await refresh();
  });
  return { trouble: trouble.element, refresh, action };
}

/** @param {Context} context */
export function jobsPage(context) {
  const { db, monitor, signal } = context;
  const [queues, body, pager, kinds] = [h('div', { class: 'scroll' }), h('div', { class: 'scroll' }), h('span', { class: 'row' }), h('span')];
  const wanted = { state: ['dead', 'running', 'waiting', 'done'].find((state) => total(monitor.status.jobs, state)) ?? 'waiting', kind: ALL, pages: [0] };

  const list = polledList(context, async () => {
    const { state, kind, pages } = wanted;
    const search = new URLSearchParams({ state, after: String(pages.at(-1)), limit: String(PAGE_SIZE + 1), ...(kind !== ALL && { kind }) });
    return (await db.request('GET', `/v1/jobs?${search}`)).jobs;
  }, (jobs) => {
    show(body, table(columns, jobs.slice(0, PAGE_SIZE), { none: 'No jobs in this state.', open: openJob }));
    show(pager, wanted.pages.length > 1 && button('Previous', () => choose({ pages: wanted.pages.slice(0, -1) })),
      jobs.length > PAGE_SIZE && button('Next', () => choose({ pages: [...wanted.pages, jobs[PAGE_SIZE - 1].id] })));
  });

  /** @type {import('./table.js').Column<any>[]} */
  const columns = [
    { title: 'Job', cell: (job) => faint(`#${job.id}`) },
    { title: 'Kind', cell: (job) => job.kind },
    { title: 'State', cell: (job) => badge(job.state) },
    { title: 'Attempts', cell: (job) => `${job.attempts} of ${job.maxAttempts}` },
    { title: 'Payload', wide: true, cell: (job) => code(job.payload) },
    { title: 'Last error', wide: true, cell: (job) => job.errors.at(-1)?.reason },
    { title: 'Created', cell: (job) => faint(moment(job.createdAt)) },
    { title: '', numeric: true, cell: ({ id, state, waitsFor }) => h('span', {},
      (['dead', 'cancelled'].includes(state) || ['retry', 'time'].includes(waitsFor)) && list.action(state === 'waiting' ? 'Run now' : 'Retry', `/v1/jobs/${id}/retry`),
      ['waiting', 'running'].includes(state) && list.action('Cancel', `/v1/jobs/${id}/cancel`)) },
  ];

  const tabs = STATES.map((state) => {
    const [tab, count] = [button(state, () => choose({ state })), faint()];
    tab.append(count);
    return { state, tab, count };
  });
  function drawTabs() {
    const chosen = monitor.status.jobs.filter(({ kind }) => wanted.kind === ALL || kind === wanted.kind);
    for (const { state, tab, count } of tabs) {
      tab.ariaPressed = String(state === wanted.state);
      count.textContent = figure(total(chosen, state));
    }
  }
  /** @param {Partial<typeof wanted>} changes */
  function choose(changes) {
    Object.assign(wanted, { pages: [0] }, changes);
    drawTabs();
    list.refresh();
  }

  const update = whenChanged();
  monitor.watch(({ jobs }) => {
    drawTabs();
    const names = [ALL, ...jobs.map(({ kind }) => kind)];
    update(names, () => show(kinds, choice('Kind', names, (kind) => choose({ kind }), wanted.kind)));
    show(queues, table([
      { title: 'Kind', cell: (queue) => h('span', {}, `${queue.kind} `, queue.paused && badge('paused')) },
      { title: 'Next run', cell: (queue) => faint(moment(queue.nextTick) || '–') },
      ...STATES.map((state) => counter(state[0].toUpperCase() + state.slice(1), state)),
    ], jobs, { none: 'No job has been defined or enqueued.' }));
  }, signal);

  return [heading('Jobs', 'Background work, its retries and its failures'), list.trouble, card('Queues', null, queues),
    card(h('div', { class: 'row tabs' }, ...tabs.map(({ tab }) => tab)), h('div', { class: 'row' }, pager, kinds), body)];
}

/** @param {any} job */
function openJob({ payload, result, errors, ...facts }) {
  const attempts = errors.map((/** @type {any} */ error) => `Attempt ${error.attempt}, ${moment(error.at)}: ${error.reason}`);
  inspect(`${facts.kind} #${facts.id}`, { Payload: payload, Result: result ?? undefined, Errors: attempts.join('\n') || undefined, Details: facts });
}

/** @param {Context} context */
export function consumersPage(context) {
  const { db, monitor, signal } = context;
  const [consumers, body, update] = [h('div', { class: 'scroll' }), h('div', { class: 'scroll' }), whenChanged()];
  const path = (/** @type {string} */ name, /** @type {string} */ verb) => `/v1/consumers/${encodeURIComponent(name)}/${verb}`;

  const list = polledList(context, async () => {
    const pages = monitor.status.consumers.filter((one) => one.deadLetters).map(({ name }) => db.request('GET', path(name, `dead?limit=${PAGE_SIZE}`)));
    return (await Promise.all(pages)).flatMap((page) => page.letters);
  }, (letters) => show(body, table([
    { title: 'Consumer', cell: (letter) => letter.consumer },
    { title: 'Event', cell: ({ record }) => badge(record.eventName) },
    { title: 'Document', cell: ({ record }) => `${record.table} ${record.keys.pk}` },
    { title: 'Attempts', cell: (letter) => String(letter.attempts) },
    { title: 'Reason', wide: true, cell: (letter) => letter.reason },
    { title: '', numeric: true, cell: ({ consumer, id, redriving }) => (redriving ? badge('retrying', 'info') : h('span', {},
      list.action('Retry', path(consumer, 'redrive'), { id }),
      list.action('Discard', path(consumer, 'discard'), { id }, 'Delete this dead letter? It will never be delivered.'))) },
  ], letters, { none: 'No dead letters.', open: (letter) => inspect(`Dead letter #${letter.id}`, { Reason: letter.reason, Record: letter.record }) })));

  monitor.watch((status) => update(status.consumers, () => show(consumers, table([
    { title: 'Name', cell: (one) => one.name },
    { title: 'State', cell: (one) => badge(one.state) },
    counter('Position', 'position'), counter('Lag', 'lag'), counter('Dead letters', 'deadLetters'),
    { title: '', numeric: true, cell: (one) => one.deadLetters > 0 && list.action('Retry all', path(one.name, 'redrive'), {}) },
  ], status.consumers, { none: 'No consumers. Add one under "consumers" in millrace.json.' }))), signal);

  return [heading('Consumers', 'Durable readers of the change log'), list.trouble, card('Progress', null, consumers),
    card('Dead letters', faint(`the oldest ${PAGE_SIZE} of each consumer`), body)];
}
