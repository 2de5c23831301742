import { randomBytes } from 'node:crypto'
import type { ClaimRecord } from '../records/record.js'
import { NO_BYTES } from '../store/backend.js'
import type { Store } from '../store/store.js'

const INSTANCE_CHARS = 16
const ALIVE = Buffer.from('1')
/** After an outage of the store, the other instances get this long to show that they are alive. */
const RECOVERY_MS = 3000

export function instanceOf(owner: string): string {
  return owner.slice(0, INSTANCE_CHARS)
}

/** One lease for each instance, not each request, so a slow request costs no writes. */
export class Leases {
  readonly instance = randomBytes(INSTANCE_CHARS / 2).toString('hex')
  private serial = 0
  private timer: NodeJS.Timeout | undefined
  /** When a missing lease starts to mean something. */
  private trustedFrom = 0
  private readonly checks = new Map<string, Promise<boolean>>()

  constructor(
    private readonly store: Store,
    readonly lease: number,
  ) {}

  /** A token that names this instance and one attempt at a request. */
  newOwner(): string {
    this.serial = (this.serial + 1) % 2 ** 32
    return this.instance + this.serial.toString(16).padStart(8, '0')
  }

  start(): Promise<void> {
    this.timer = setInterval(() => this.renew(), Math.min(this.lease / 4, 1000)).unref()
    return this.renew()
  }

  stop(): void {
    clearInterval(this.timer)
  }

  noteOutage(): void {
    this.trustedFrom = Number.POSITIVE_INFINITY
  }

  async renew(): Promise<void> {
    try {
      await this.store.extendTtl(leaseName(this.instance), NO_BYTES, ALIVE, this.lease)
      this.trustedFrom = Math.min(this.trustedFrom, Date.now() + Math.min(this.lease, RECOVERY_MS))
    } catch {
      this.noteOutage()
    }
  }

  /** Whether a claim's owner may still be working on it. Only a reading: the owner can come back. */
  async ownerIsAlive({ state, owner, until }: ClaimRecord): Promise<boolean> {
    // The extra lease covers clocks that disagree.
    if (state === 'unknown' || Date.now() > until + this.lease) return false
    const instance = instanceOf(owner)
    if (instance === this.instance) return true
    let check = this.checks.get(instance)
    if (!check) {
      check = this.store
        .read(leaseName(instance))
        .then(Boolean)
        .finally(() => this.checks.delete(instance))
      this.checks.set(instance, check)
    }
    return (await check) || Date.now() < this.trustedFrom
  }
}

function leaseName(instance: string): string {
  return `in${instance}`
}
