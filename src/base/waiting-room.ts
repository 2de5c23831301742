import type { Alarm } from './alarm.js'

const MOST_WAITING = 10_000

/** Counts the requests that sleep until a lock is free or their original has ended. */
export class WaitingRoom {
  size = 0

  /** A request that is refused for this reason has not started to wait. */
  get isFull(): boolean {
    return this.size >= MOST_WAITING
  }

  async sleep(alarm: Alarm, ms: number): Promise<void> {
    this.size++
    await alarm.sleep(Math.ceil(ms))
    this.size--
  }
}
