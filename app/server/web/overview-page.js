import { series, tree } from './charts.js';
import { card, counted, empty, faint, figure, h, heading, show, whenChanged } from './dom.js';
import { total } from './monitor.js';

/** @param {string} label @param {number} value @param {string} note */
const headline = (label, value, note) =>
  h('div', { class: 'card figure' }, faint(label), h('strong', {}, figure(value)), h('small', { class: 'faint' }, note));

/** @param {import('./monitor.js').Context} context */
export function overviewPage({ monitor, signal }) {
  const figures = h('div', { class: 'columns figures' });
  const charts = h('div', { class: 'columns' });
  const graph = h('div', { class: 'scroll padded' });
  const update = whenChanged();

  monitor.watch((status) => {
    const { history } = monitor;
    const staleness = Math.max(0, ...status.views.map((view) => view.stalenessMs));
    show(figures,
      headline('Changes a second', Math.round(history.at(-1)?.rate ?? 0), `at position ${figure(status.position)}`),
      headline('View lag', Math.max(0, ...status.views.map((view) => view.lag)), staleness ? `oldest change ${figure(staleness)} ms` : 'every view is current'),
      headline('Subscriptions', status.subscriptions, counted(status.connections, 'connection')),
      headline('Jobs waiting', total(status.jobs, 'waiting'), `${figure(total(status.jobs, 'running'))} running, ${figure(total(status.jobs, 'dead'))} dead`));
    show(charts,
      card('Throughput', faint('changes a second'), series(history.map(({ at, rate }) => ({ at, value: rate })), 'Throughput over time')),
      card('Lag', faint('changes, for the slowest view or consumer'), series(history.map(({ at, lag }) => ({ at, value: lag })), 'Lag over time', 'warn')));
    update(status.views.map((view) => [view.name, view.mode, view.lag]), () => show(graph,
      status.views.length ? tree(status) : empty('No views yet. Add one under "views" in millrace.json, or open a collection to chart it.')));
  }, signal);

  return [heading('Overview', `${counted(monitor.status.collections.length, 'collection')} and ${counted(monitor.status.views.length, 'view')} in ${monitor.status.name}`),
    figures, charts, card('Aggregate tree', faint('what each view is made from'), graph)];
}
