import type { KeyRecord } from '../records/record.js'
import type { Identity } from '../request/identity.js'

const PROGRESS = { waiting: 0, running: 1, unknown: 2 }

/** Each format has its own idea of the default caller. */
export function isSameCaller({ format, caller }: KeyRecord, identity: Identity): boolean {
  return caller === (format === 1 ? identity.format1Caller() : identity.caller)
}

/**
 * Whether a remembered record should replace the one that a store came back with. The two may come from instances
 * whose clocks differ, so times decide only where either choice is safe.
 */
export function supersedes(remembered: KeyRecord, found: KeyRecord): boolean {
  // Left in place, it would read as free once its owner is gone.
  if (found.state === 'waiting') return true
  if (found.isStray !== remembered.isStray) return found.isStray
  if (found.state === 'done') return false
  if (remembered.state === 'done') return true
  if (found.owner === remembered.owner) return PROGRESS[remembered.state] > PROGRESS[found.state]
  return found.state === 'unknown' && remembered.state === 'running' && remembered.startedAt > found.startedAt
}
