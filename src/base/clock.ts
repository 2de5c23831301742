let pending: Promise<void> | undefined

/**
 * Resolves once the event loop has read every socket that is ready. Requests that wait for it go through each
 * stage together, which keeps that stage's code in the CPU's caches and wakes the peer once for many writes.
 */
export function endOfTurn(): Promise<void> {
  pending ??= new Promise((resolve) => {
    setImmediate(() => {
      pending = undefined
      resolve()
    })
  })
  return pending
}
