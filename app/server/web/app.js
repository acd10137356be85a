// The dashboard's frame: signing in, and moving between pages.
import { changesPage } from './changes-page.js';
import { collectionPage, viewPage } from './data-pages.js';
import { address, badge, button, faint, figure, h, icon, problem, show, whenChanged } from './dom.js';
import { Millrace } from './millrace.js';
import { Monitor, total } from './monitor.js';
import { overviewPage } from './overview-page.js';
import { queryPage } from './query-page.js';
import { consumersPage, jobsPage } from './work-pages.js';

const PAGES = new Map(Object.entries({
  overview: overviewPage, query: queryPage, changes: changesPage, jobs: jobsPage,
  consumers: consumersPage, views: viewPage, collections: collectionPage,
}));

/** @param {string} [note] */
const brand = (note) => h('div', { class: 'brand' }, h('img', { src: 'icon.svg', alt: '' }), h('div', {}, 'Millrace', h('small', {}, note)));

/** @param {unknown} [error] */
function showLogin(error) {
  const trouble = problem();
  const field = h('input', { type: 'password', 'aria-label': 'Token', placeholder: 'Token', autocomplete: 'off', required: true });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    signIn(field.value.trim());
  };
  trouble.report(error);
  show(document.body, h('form', { class: 'card login', onsubmit: submit }, brand(),
    faint('Enter the token in MILLRACE_TOKEN, or the one that the server printed when it started.'),
    field, trouble.element, h('button', { class: 'primary' }, 'Sign in')));
  field.focus();
}

function signOut() {
  sessionStorage.removeItem('token');
  location.reload();
}

/** @param {string} token */
async function signIn(token) {
  const db = new Millrace(new URL('.', location.href).href, token);
  let status;
  try {
    status = await db.request('GET', '/v1/status');
  } catch (error) {
    return showLogin(error);
  }
  sessionStorage.setItem('token', token);
  const monitor = new Monitor(db, status);
  showFrame(db, monitor);
  await monitor.run();
  signOut();
}

/** @param {import('./monitor.js').Status} status */
function navigation({ views, collections, jobs, consumers }) {
  /** @param {import('./dom.js').Section} section @param {string} label @param {string} href */
  const link = (section, label, href = address(section), alerts = 0) =>
    h('a', { href, 'aria-current': href === location.hash && 'page' }, icon(section), h('span', { class: 'name' }, label), alerts > 0 && badge(figure(alerts), 'bad'));
  return [
    link('overview', 'Overview'), link('query', 'Query'), link('changes', 'Changes'),
    link('jobs', 'Jobs', undefined, total(jobs, 'dead')), link('consumers', 'Consumers', undefined, total(consumers, 'deadLetters')),
    views.length > 0 && h('h2', {}, 'Views'), ...views.map(({ name }) => link('views', name, address('views', name))),
    h('h2', {}, 'Collections'), ...collections.map((name) => link('collections', name, address('collections', name))),
  ];
}

/** @param {Millrace} db @param {Monitor} monitor */
function showFrame(db, monitor) {
  const [nav, main, health, update] = [h('nav'), h('main'), h('span', { role: 'status' }), whenChanged()];
  const { name, version, views, collections } = monitor.status;
  show(document.body, h('div', { class: 'frame' },
    h('aside', {}, brand(`${name} · ${version}`), nav, h('footer', {}, health, button('Sign out', signOut, 'plain'))), main));

  function drawFrame() {
    const links = navigation(monitor.status);
    update([location.hash, monitor.connected, links.map((link) => link && link.textContent)], () => {
      show(nav, ...links);
      show(health, badge(monitor.connected ? 'Live' : 'Reconnecting'));
    });
  }

  // With no view yet, a chart of the data says more than the overview.
  const home = views.length || !collections.length ? address('overview') : address('collections', collections[0]);
  let leaving = new AbortController();
  function route() {
    if (!PAGES.has(location.hash.split('/')[1])) history.replaceState(null, '', home);
    const [, section, subject = ''] = location.hash.split('/').map(decodeURIComponent);
    leaving.abort();
    leaving = new AbortController();
    document.title = `${subject || section} · Millrace`;
    show(main, ...PAGES.get(section)?.({ db, monitor, name: subject, signal: leaving.signal }) ?? []);
    drawFrame();
  }
  addEventListener('hashchange', route);
  route();
  monitor.watch(drawFrame);
}

// A link may bring the token in its fragment, which no browser sends to a server.
function takeLinkedToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) return false;
  sessionStorage.setItem('token', token);
  history.replaceState(null, '', location.pathname);
  return true;
}

addEventListener('hashchange', () => takeLinkedToken() && location.reload());
takeLinkedToken();
const token = sessionStorage.getItem('token');
if (token) signIn(token);
else showLogin();
