// The HTTP API. A scope is {downstream, tenant}, and a job has an id as well.

const tokenKey = 'shaper-token';

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

/** A Problem has one of the API's codes, or 'no_answer'. */
export class Problem extends Error {
  constructor({ code, detail, count }) {
    super(detail);
    Object.assign(this, { code, count });
  }
}

// What is polled must answer soon, for stale figures not to pass as live.
const pollTimeout = 4_000;
const workTimeout = 120_000;

async function request(method, path, query = {}, timeout = method === 'GET' ? pollTimeout : workTimeout) {
  const url = new URL(path, document.baseURI);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  let response, body;
  try {
    response = await fetch(url, { method, headers, cache: 'no-store', signal: AbortSignal.timeout(timeout) });
    body = await response.json();
  } catch {
    throw new Problem({ code: 'no_answer', detail: 'shaperd did not answer.' });
  }
  if (!response.ok) throw new Problem(body);
  return body;
}

function segment(name) {
  // The API never sees these: a browser resolves them, so a link to the tenant ".." would lead to its downstream.
  if (name === '.' || name === '..') throw new Problem({ code: 'invalid', detail: `"${name}" is not a name.` });
  return encodeURIComponent(name);
}

const scopePath = ({ downstream, tenant }) => `v1/downstreams/${segment(downstream)}${tenant ? `/tenants/${segment(tenant)}` : ''}`;
const jobPath = (job) => `${scopePath(job)}/jobs/${segment(job.id)}`;

export async function downstreams() {
  const all = [];
  let cursor;
  do {
    const page = await request('GET', 'v1/downstreams', { cursor, limit: 1000 });
    all.push(...page.downstreams);
    cursor = page.next_cursor;
  } while (cursor);
  return all;
}

export const alive = () => request('GET', 'healthz').then(() => true, () => false);
export const stats = async (scope) => request('GET', scopePath(scope));
export const tenants = async (downstream, query) => request('GET', `${scopePath({ downstream })}/tenants`, query);
export const jobs = async (scope, query) => request('GET', `${scopePath(scope)}/jobs`, query, workTimeout);
export const job = async (ref) => request('GET', jobPath(ref));

export const pause = async (scope) => request('POST', `${scopePath(scope)}/pause`);
export const resume = async (scope) => request('POST', `${scopePath(scope)}/resume`);
export const retry = async (ref) => request('POST', `${jobPath(ref)}/retry`);
export const cancel = async (ref) => request('DELETE', jobPath(ref));
export const retryAll = async (scope, state) => request('POST', `${scopePath(scope)}/retry`, { state });
export const cancelAll = async (scope, state) => request('POST', `${scopePath(scope)}/cancel`, { state });
