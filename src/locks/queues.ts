import type { Alarm } from '../base/alarm.js'

export interface Waiter {
  locks: string[]
  alarm: Alarm
  /** The owner that left its grant to this waiter, and when this instance first got the locks. */
  inherited: { from: string; heldSince: number } | undefined
}

/** This instance's requests for each lock, in order of arrival. One that holds a lock stays first in its queue. */
export class Queues {
  private readonly queues = new Map<string, Waiter[]>()

  join(waiter: Waiter): void {
    for (const lock of waiter.locks) {
      const queue = this.queues.get(lock)
      if (queue) queue.push(waiter)
      else this.queues.set(lock, [waiter])
    }
  }

  leave(waiter: Waiter): void {
    for (const lock of waiter.locks) {
      const queue = this.queues.get(lock) as Waiter[]
      const position = queue.indexOf(waiter)
      queue.splice(position, 1)
      if (queue.length === 0) this.queues.delete(lock)
      else if (position === 0) queue[0]?.alarm.ring()
    }
  }

  wakeFirst(lock: string): void {
    this.queues.get(lock)?.[0]?.alarm.ring()
  }

  isFirst(waiter: Waiter): boolean {
    return this.standsAt(waiter, 0)
  }

  /** The waiter right behind this one in every queue, if it needs exactly the same locks. */
  heirOf({ locks }: Waiter): Waiter | undefined {
    const heir = this.queues.get(locks[0] as string)?.[1]
    const needsSame = heir?.locks.length === locks.length && heir.locks.every((lock) => locks.includes(lock))
    return needsSame && this.standsAt(heir, 1) ? heir : undefined
  }

  private standsAt(waiter: Waiter, position: number): boolean {
    return waiter.locks.every((lock) => this.queues.get(lock)?.[position] === waiter)
  }
}
