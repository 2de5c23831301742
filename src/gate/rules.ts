import type { Identity } from '../request/identity.js'
import type { KeyRecord } from '../store/record.js'

const PROGRESS = { waiting: 0, running: 1, unknown: 2 }

/** Each format has its own idea of the default caller. */
export function isSameCaller({ format, caller }: KeyRecord, identity: Identity): boolean {
  return caller === (format === 1 ? identity.format1Caller() : identity.caller)
}

/** Whether a remembered record is a later state of its key than the one that a store came back with. */
export function supersedes(remembered: KeyRecord, found: KeyRecord): boolean {
  // Left in place, it would read as free once its owner is gone.
  if (found.state === 'waiting') return true
  if (found.state !== 'done' && remembered.state !== 'done') {
    if (found.owner === remembered.owner) return PROGRESS[remembered.state] > PROGRESS[found.state]
    return remembered.startedAt > found.startedAt
  }
  // A result knows its start only to the second.
  const lead = Math.floor(remembered.startedAt / 1000) - Math.floor(found.startedAt / 1000)
  return lead > 0 || (lead === 0 && (found.state !== 'done' || (found.isStray && !remembered.isStray)))
}
