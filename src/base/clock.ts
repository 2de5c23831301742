import { randomBytes } from 'node:crypto'

/** Whatever the clock that made it needs to cancel it. */
export type Timer = object

/** Time, timers and randomness. The simulator replaces them all, so that a seed replays a history exactly. */
export interface Clock {
  /** Milliseconds since 1970. It can jump, and differs between machines, so it is only for times that are stored. */
  now(): number
  /** Milliseconds since some start. It never jumps, so every interval is measured with it. */
  monotonic(): number
  after(ms: number, action: () => void): Timer
  cancel(timer: Timer | undefined): void
  /** Runs `action` by itself, once the event loop has read every socket that is ready. */
  soon(action: () => void): void
  /** Resolves at that same moment, for all who wait for it together. */
  endOfTurn(): Promise<void>
  randomBytes(length: number): Buffer
}

let pending: Promise<void> | undefined

/**
 * Requests that wait for the end of an event-loop turn go through each stage together. That keeps the stage's code
 * in the CPU's caches, and wakes the peer once for many writes.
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

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after: (ms, action) => setTimeout(action, ms),
  cancel: (timer) => clearTimeout(timer as NodeJS.Timeout | undefined),
  soon: (action) => void setImmediate(action),
  endOfTurn,
  randomBytes,
}
