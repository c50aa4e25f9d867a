// Requests to the server, with the token if it has asked for one.

const TOKEN = "ctronline-token";
const PATIENCE_MS = 60_000; // The first chart may wait for the kernels to compile.

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);

export async function get(path, parameters = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `The server answered ${response.status}.`), { status: response.status });
}

/** A `get` that gives null once a later call has overtaken it, so that a slow answer never replaces a newer one. */
export function newestOnly() {
  let calls = 0;
  return async (...request) => {
    const call = ++calls;
    try {
      const answer = await get(...request);
      return call === calls ? answer : null;
    } catch (error) {
      if (call === calls) throw error;
      return null;
    }
  };
}
