import { callerGuard } from '../request/identity.js'
import type { EntryNames } from '../store/store.js'
import type { Codec } from './codec.js'
import type { KeyRecord } from './record.js'

/** Stands for a key with this fingerprint, whoever sent it. It is how records of format 1 and 2 keep each other out. */
export function fingerprintGuard(id: string, fingerprint: string): string {
  return `${id.slice(0, 2)}t${fingerprint.slice(0, 21)}`
}

/** A claim lists its guards. A result does not, so some of its guards may be missed, and are left to expire. */
export function namesOf(id: string, record: KeyRecord, codec: Codec): EntryNames {
  if (!record.hasGuards) return [id]
  const listed = record.state === 'done' ? undefined : codec.unpackDetails(id, record)?.guards
  const byCaller = record.format === 1 ? [] : [callerGuard(id, record.caller)]
  const guards = listed ?? [fingerprintGuard(id, record.fingerprint), ...byCaller]
  return [id, ...guards.filter((guard) => guard !== id)]
}
