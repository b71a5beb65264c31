// Where the user is. It all lives in the URL's fragment, so any view can be shared or bookmarked.

/** Returns {downstream, tenant, search, tenants_after, state, jobs_after}, each optional. */
export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const fragment = (route) => `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;

/** Links to a queue's page and, optionally, to its jobs in one state. */
export const toQueue = ({ downstream, tenant }, state) => fragment({ downstream, tenant, state });

/** Links to this page with some parts changed. */
export const changing = (parts) => fragment({ ...current(), ...parts });

export const queueKey = ({ downstream, tenant }) => toQueue({ downstream, tenant });
