/**
 * For work of which only the newest matters. Each call of the returned function aborts the signal
 * that it gave before, so a slow answer never reaches a view that has changed meanwhile.
 */
export function latest() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}
