/** Named entries that expire. The primitives in verbs.ts run on this, on disk or in memory. */
export interface Table {
  /** The store's own time, in milliseconds since 1970. */
  now(): number
  get(name: string): Buffer | undefined
  /** Milliseconds until it expires. Zero or less if it is absent. */
  remaining(name: string): number
  set(name: string, value: Buffer, ttl: number): void
  delete(name: string): void
}
