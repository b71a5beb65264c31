// A downstream's tenants: the worst, or those whose names start with what is searched for.

import { bucket } from './bucket.js';
import { h } from './dom.js';
import { count, duration } from './format.js';
import { outlook } from './health.js';
import { badge, depth, note, pager, panel, pauseButton, queueLink, table } from './parts.js';
import * as route from './route.js';

export function tenantList(downstream, { tenants, next_cursor: next }, now) {
  const { search = '' } = route.current();
  const columns = [
    { title: 'Tenant', style: 'lead', cell: (stats) => h('div.named', bucket(stats), queueLink(stats, stats.tenant)) },
    { title: 'State', cell: badge },
    { title: 'Why', style: 'prose', cell: (stats) => stats.explanation },
    { title: 'Depth', style: 'number', cell: depth },
    { title: 'Oldest', style: 'number', cell: (stats) => (stats.oldest_ms ? duration(stats.oldest_ms) : '–') },
    { title: 'Outlook', style: 'number', cell: (stats) => outlookCell(outlook(stats, now)) },
    { style: 'actions', cell: pauseButton },
  ];
  const field = h('input', {
    type: 'search', value: search, placeholder: 'Name starts with…', 'aria-label': 'Find a tenant', 'aria-keyshortcuts': '/',
    autocapitalize: 'off', spellcheck: 'false', oninput,
  });
  const hidden = !search && downstream.tenants > tenants.length;
  return panel('tenants', 'Tenants', field,
    tenants.length > 0 && table(columns, tenants, (stats) => stats.tenant),
    search && tenants.length === 0 && note('No tenant’s name starts with ', h('bdi', `“${search}”`), '.'),
    !search && downstream.tenants === 0 && note('No tenants now. A tenant appears with its first job.'),
    hidden && note(`Those in trouble come first, then the deepest. Search to find any of the ${count(downstream.tenants)}.`),
    search && pager('tenants_after', next));
}

const outlookCell = ([label, value]) => (value === '–' ? value : [h('small', `${label} `), value]);

let typing;

function oninput({ target }) {
  clearTimeout(typing);
  typing = setTimeout(() => {
    if (target.isConnected) location.replace(route.changing({ search: target.value, tenants_after: null }));
  }, 120);
}
