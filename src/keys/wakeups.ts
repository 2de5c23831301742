import { Alarm } from '../base/alarm.js'
import { OVERLOADED } from '../base/problem.js'
import type { Store } from '../store/store.js'
import { instanceOf } from './leases.js'
import type { Client } from './types.js'

const MOST_WAITING = 10_000
/** For a lost announcement, or an owner that has died. */
const RECHECK_MS = 1000

/**
 * Wakes duplicates when their original ends. Most requests have none, so an owner announces the end only if
 * asked: "?" with the owner token asks, and "!" with the token answers.
 */
export class Wakeups {
  /** Requests asleep here or in a lock's queue. */
  waiting = 0
  /** Claims that this instance is working on, and whether anyone asked about them. */
  private readonly open = new Map<string, boolean>()
  private readonly sleepers = new Map<string, Set<Alarm>>()

  constructor(
    private readonly store: Store,
    private readonly instance: string,
  ) {}

  opened(owner: string): void {
    this.open.set(owner, false)
  }

  closed(owner: string): void {
    if (this.open.get(owner)) this.store.announce(`!${owner}`)
    this.open.delete(owner)
    if (this.sleepers.size > 0) this.wake(owner)
  }

  onMessage(text: string): void {
    const owner = text.slice(1)
    if (text[0] === '!') this.wake(owner)
    else if (text[0] !== '?' || instanceOf(owner) !== this.instance) return
    else if (this.open.has(owner)) this.open.set(owner, true)
    else this.store.announce(`!${owner}`)
  }

  /** Sleeps until the owner's claim may have changed. `asked` stops a question from being put twice. */
  async untilEnd(owner: string, ms: number, alarm: Alarm, asked: boolean): Promise<void> {
    const sleepers = this.sleepers.get(owner) ?? new Set()
    if (sleepers.size === 0 && !asked && !this.open.has(owner)) this.store.announce(`?${owner}`)
    this.sleepers.set(owner, sleepers.add(alarm))
    try {
      await this.sleep(alarm, Math.min(ms, RECHECK_MS))
    } finally {
      sleepers.delete(alarm)
      if (sleepers.size === 0) this.sleepers.delete(owner)
    }
  }

  async sleep(alarm: Alarm, ms: number, isAdmitted = false): Promise<void> {
    if (this.waiting >= MOST_WAITING && !isAdmitted) throw OVERLOADED
    this.waiting++
    await alarm.sleep(ms)
    this.waiting--
  }

  private wake(owner: string): void {
    for (const alarm of this.sleepers.get(owner) ?? []) alarm.ring()
  }
}

/** An alarm that also rings when the client leaves. */
export function alarmFor(client: Client): Alarm {
  const alarm = new Alarm()
  client.whenGone(() => alarm.ring())
  return alarm
}
