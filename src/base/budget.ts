import type { Clock, Timer } from './clock.js'

/** Slow readers may always hold this much, so that a small `maxBuffered` does not cut off healthy clients. */
const READERS_FLOOR = 64 * 2 ** 20

/** The one answer that may exceed the limit loses that right when it stays quiet this long. */
const LEAD_MS = 1000

export interface Flow {
  resume(): void
}

/** Counts the bytes of bodies and answers in memory against `maxBuffered`. */
export class Budget {
  used = 0
  private readonly paused = new Set<Flow>()
  private leader: Flow | undefined
  private quiet: Timer | undefined
  private readonly readers = new Map<() => void, number>()
  private readerBytes = 0

  constructor(
    readonly limit: number,
    private readonly clock: Clock,
  ) {}

  fits(bytes: number): boolean {
    return this.used + bytes <= this.limit
  }

  /** A negative count gives bytes back. */
  add(bytes: number): void {
    this.used += bytes
    if (bytes >= 0 || this.paused.size === 0 || !this.fits(0)) return
    const flows = [...this.paused]
    this.paused.clear()
    for (const flow of flows) queueMicrotask(() => flow.resume())
  }

  /**
   * Whether an answer may keep arriving. Dropping one would lose it, so over the limit they all pause but one,
   * which can finish and make room.
   */
  admits(flow: Flow): boolean {
    if (this.fits(0)) return true
    this.leader ??= flow
    if (this.leader === flow) this.watchLeader()
    else this.paused.add(flow)
    return this.leader === flow
  }

  finished(flow: Flow): void {
    this.paused.delete(flow)
    if (this.leader !== flow) return
    const [next] = this.paused
    this.leader = next
    if (!next) return
    this.paused.delete(next)
    this.watchLeader()
    queueMicrotask(() => next.resume())
  }

  /**
   * Counts an answer that its client has yet to read, until the returned function is called. When such answers
   * crowd out the rest, the oldest readers are disconnected; their retries get replays.
   */
  lend(bytes: number, disconnect: () => void): () => void {
    for (const oldest of this.readers.keys()) {
      if (this.fits(bytes) || this.readerBytes <= Math.max(this.limit / 2, READERS_FLOOR)) break
      this.reclaim(oldest)
      oldest()
    }
    this.readers.set(disconnect, bytes)
    this.readerBytes += bytes
    this.add(bytes)
    return () => this.reclaim(disconnect)
  }

  private watchLeader(): void {
    this.clock.cancel(this.quiet)
    this.quiet = this.clock.after(LEAD_MS, () => this.leader && this.finished(this.leader))
  }

  private reclaim(reader: () => void): void {
    const bytes = this.readers.get(reader) ?? 0
    this.readers.delete(reader)
    this.readerBytes -= bytes
    this.add(-bytes)
  }
}

/** What a Buffer costs beyond its bytes. Without it, a body sent one byte at a time would look small. */
export const CHUNK_OVERHEAD = 128
