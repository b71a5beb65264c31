// What surrounds every page: where the user is, whether the figures are live, and the token prompt.

import { token } from './api.js';
import { h } from './dom.js';
import { clock } from './format.js';
import { refresh } from './load.js';
import { queueLink } from './parts.js';

// These are about the page that was asked for, not about the installation.
const badAddress = ['unknown_downstream', 'invalid', 'no_route'];

export function topBar({ downstream, tenant }, live) {
  const signOut = () => {
    token.forget();
    location.reload();
  };
  return h('header.top',
    h('nav', { 'aria-label': 'Breadcrumb' },
      h('a.brand', { href: '#' }, h('img', { src: 'assets/icon.svg', alt: '' }), 'shaper'),
      downstream && queueLink({ downstream }),
      downstream && tenant && queueLink({ downstream, tenant }, tenant)),
    token.get() && h('button.link', { onclick: signOut }, 'Forget token'),
    h('span.pulse', { 'data-tone': live ? 'good' : 'calm' }, live ? 'Live' : 'Not live'));
}

export function faultBanner(fault, data) {
  const [title, meaning] = describe(fault);
  return h('div.fault', { 'data-tone': 'bad' },
    h('strong', title), ' ', meaning, data && ` The figures below are from ${clock(data.now)}.`);
}

function describe({ code, message }) {
  if (code === 'no_answer' || code === 'shutting_down') return ['shaperd is not answering.', 'This page keeps trying.'];
  if (code === 'unavailable') return ['Redis is not answering.', 'No job is accepted or sent until it is back.'];
  return [badAddress.includes(code) ? 'This queue cannot be shown.' : 'The figures could not be read.', message];
}

export function tokenPrompt(fault) {
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(event.target.elements.token.value.trim());
    refresh();
  };
  return h('form.token.panel', { onsubmit },
    h('h1', 'This shaperd needs a token'),
    h('p', 'A read token shows the queues, and an admin token can also act on them. It is kept until this tab closes.'),
    h('label', 'Token', h('input', {
      name: 'token', type: 'password', required: '', autofocus: '', autocomplete: 'current-password',
      pattern: ' *[!-~]+ *', title: 'A token has only ASCII characters, and no spaces.',
    })),
    h('div', { role: 'alert' }, token.get() && h('p.refusal', `That token was refused: ${fault.message}`)),
    h('button.primary', 'Open'));
}

export const noticeArea = (notice) =>
  h('div.notices', { role: 'status' }, notice && h('p.notice', { 'data-tone': notice.tone }, notice.text));
