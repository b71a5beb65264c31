// Reads what the current page needs. Every request is for a fixed number of
// rows, so the page costs the same however many tenants there are.

import * as api from './api.js';
import { record } from './history.js';
import * as route from './route.js';
import { state, update } from './state.js';

const pageSize = 20;
const worstPerDownstream = 5;
const downstreamsLookedInto = 24;

let latest = 0;
let timer;

/** Reads now, and again every second. A newer call overtakes an older one. */
export async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const changes = await read(route.current()).then((data) => ({ data, fault: null }), diagnose);
  if (turn !== latest) return;
  if (!needsToken(changes.fault)) timer = setTimeout(refresh, document.hidden ? 10_000 : 1_000);
  if (changes.data && changes.data.key !== state.data?.key) changes.jobs = null;
  update(changes);
  if (changes.data && state.jobs?.key !== jobsKey()) loadJobs();
}

export const needsToken = (fault) => ['unauthorized', 'forbidden'].includes(fault?.code);

async function diagnose(fault) {
  // A daemon that is alive and does not answer is waiting on Redis.
  if (fault.code === 'no_answer' && (await api.alive())) {
    return { fault: new api.Problem({ code: 'unavailable', detail: 'shaperd is running, but the figures did not come in time.' }) };
  }
  return { fault };
}

async function read(at) {
  const data = at.downstream ? await readQueue(at) : await readOverview();
  data.now = data.downstreams.length ? Date.parse(data.downstreams[0].at) : Date.now();
  for (const downstream of data.downstreams) record(downstream, Date.parse(downstream.at));
  if (at.tenant) record(data.queue, data.now);
  return { ...data, key: route.queueKey(at) };
}

async function readOverview() {
  const downstreams = await api.downstreams();
  const busiest = downstreams
    .filter((each) => each.troubled + each.depth > 0)
    .sort((a, b) => b.troubled - a.troubled || b.depth - a.depth)
    .slice(0, downstreamsLookedInto);
  const worst = await Promise.all(busiest.map(async ({ downstream }) => {
    const page = await api.tenants(downstream, { order: 'worst', limit: worstPerDownstream });
    return [downstream, page.tenants];
  }));
  return { downstreams, worst: new Map(worst) };
}

async function readQueue(at) {
  const selection = at.search || at.tenants_after ? { prefix: at.search, cursor: at.tenants_after } : { order: 'worst' };
  const [downstream, tenant, tenants] = await Promise.all([
    api.stats({ downstream: at.downstream }),
    at.tenant && api.stats(at),
    !at.tenant && api.tenants(at.downstream, { ...selection, limit: pageSize }),
  ]);
  return { downstreams: [downstream], queue: tenant || downstream, tenants };
}

function jobsKey() {
  const at = route.current();
  return [route.queueKey(at), at.state, at.jobs_after].join(' ');
}

/** Lists jobs. The list is not polled: rows must hold still while someone picks one to cancel. */
export async function loadJobs() {
  const at = route.current();
  const queue = state.data?.key === route.queueKey(at) && state.data.queue;
  if (!queue) return;
  // The old rows stay until the new ones come, so that the page does not jump.
  const jobs = { page: state.jobs?.page, loading: true, key: jobsKey(), state: at.state ?? state.jobs?.state ?? mostPressing(queue) };
  update({ jobs });
  // Looking through every tenant for a state that no job is in would take longest of all.
  const listing = queue[jobs.state] === 0 && !queue.tenant
    ? Promise.resolve({ jobs: [] })
    : api.jobs(queue, { state: jobs.state, cursor: at.jobs_after, limit: pageSize });
  const result = await listing.then((page) => ({ page: { ...page, at: state.data.now } }), (fault) => ({ fault }));
  if (state.jobs === jobs) update({ jobs: { key: jobs.key, state: jobs.state, ...result } });
}

const mostPressing = (queue) => (queue.tenant && ['unknown', 'failed'].find((each) => queue[each] > 0)) || 'waiting';
