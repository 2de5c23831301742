import { type Budget, CHUNK_OVERHEAD, type Flow } from '../base/budget.js'

/** Answers up to this size never pause for memory. */
const SMALL_ANSWER = 64 * 1024

/** The part of one answer that is in memory, counted against `maxBuffered`. */
export class AnswerBuffer {
  private chunks: Buffer[] = []
  private size = 0
  private counted = 0

  constructor(
    private readonly budget: Budget,
    private readonly flow: Flow,
    private readonly limit: number,
  ) {}

  /** False once the answer is too large to store. */
  add(chunk: Buffer): boolean {
    this.size += chunk.length
    if (this.size > this.limit) return false
    this.chunks.push(chunk)
    this.count(this.size + this.chunks.length * CHUNK_OVERHEAD)
    return true
  }

  /** If not, the flow is resumed when there is room. */
  mayGrow(): boolean {
    return this.counted <= SMALL_ANSWER || this.budget.admits(this.flow)
  }

  get isOverBudget(): boolean {
    return this.counted > SMALL_ANSWER && !this.budget.fits(0)
  }

  /** Gives the chunks. They stay counted until `count` says otherwise. */
  take(): Buffer[] {
    const { chunks } = this
    this.chunks = []
    this.budget.finished(this.flow)
    return chunks
  }

  count(bytes: number): void {
    this.budget.add(bytes - this.counted)
    this.counted = bytes
  }
}
