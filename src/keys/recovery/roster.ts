import type { Clock } from '../../base/clock.js'
import { ROSTER } from '../../records/names.js'
import type { Store } from '../../store/store.js'

/** The announcement that the roster has changed. */
export const ROSTER_CHANGED = '+'

/**
 * After a change of epoch an instance is `writing` back, then `waiting` for the instances that it knew, then `ready`,
 * and once all are ready, `admitting`.
 */
export type Phase = 'writing' | 'waiting' | 'ready' | 'admitting' | 'left'

export interface Status {
  phase: Phase
  epoch: string
  /** Whether it found that this epoch began with data missing. */
  sawLoss: boolean
  /** Every instance that has served since this time is still here, as far as this one knows. */
  completeSince: number
  /** Its own keys from before this time may have been dropped from memory. */
  droppedUntil: number
}

/** The instances that share a store. Each one also keeps the list in memory, since the store may lose it. */
export class Roster {
  /** The others, with when each was last listed. */
  readonly known = new Map<string, number>()
  /** See `Status`. */
  completeSince: number

  constructor(
    private readonly store: Store,
    private readonly instance: string,
    readonly patience: number,
    private readonly clock: Clock,
  ) {
    this.completeSince = clock.now()
  }

  /** Gives the status of each other instance that is listed now. */
  async publish(status: Status): Promise<Map<string, Status>> {
    const list = await this.store.enrol(ROSTER, this.instance, JSON.stringify(status), this.patience)
    const listed = new Map<string, Status>()
    for (const line of list.toString().split('\n')) {
      const [instance = '', , text] = line.split(' ')
      if (!text || instance === this.instance) continue
      const other: Status = JSON.parse(text)
      if (other.phase === 'left') this.forget(instance)
      else listed.set(instance, other)
    }
    for (const instance of listed.keys()) this.known.set(instance, this.clock.monotonic())
    return listed
  }

  /** Only while the store is known to be whole, since otherwise a missing entry means nothing. */
  forgetSilent(): void {
    for (const [instance, listedAt] of this.known) {
      if (this.clock.monotonic() - listedAt > this.patience) this.forget(instance)
    }
  }

  forget(instance: string): void {
    if (this.known.delete(instance)) this.completeSince = this.clock.now()
  }
}
