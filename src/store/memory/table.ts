import type { Table } from '../table.js'

type Entries = Map<string, { value: Buffer; expiry: number }>

/** The simulator's store: the embedded store's primitives run on it, at whatever time `now` says. */
export class MemoryTable implements Table {
  constructor(
    readonly now: () => number,
    private readonly entries: Entries = new Map(),
  ) {}

  get(name: string): Buffer | undefined {
    const entry = this.entries.get(name)
    return entry && entry.expiry > this.now() ? entry.value : undefined
  }

  remaining(name: string): number {
    return (this.entries.get(name)?.expiry ?? 0) - this.now()
  }

  set(name: string, value: Buffer, ttl: number): void {
    this.entries.set(name, { value, expiry: this.now() + ttl })
  }

  delete(name: string): void {
    this.entries.delete(name)
  }

  names(): string[] {
    return [...this.entries.keys()].filter((name) => this.get(name))
  }

  snapshot(): MemoryTable {
    return new MemoryTable(this.now, new Map(this.entries))
  }
}
