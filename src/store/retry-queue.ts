import type { Budget } from '../base/budget.js'

const RETRY_MS = 100
const RETRIES_AT_ONCE = 1000
const ENTRY_BYTES = 1024

export interface Write {
  /** Must be safe to repeat. */
  attempt(isRetry: boolean): Promise<unknown>
  /** The size of the answer that it holds, if any. */
  bytes?: number
}

/** Writes that must reach the store in the end: answers, freed keys and unlocks. */
export class WriteRetryQueue {
  size = 0
  unsavedAnswers = 0
  private readonly failed: Write[] = []
  private retrying = 0
  private timer: NodeJS.Timeout | undefined

  constructor(
    private readonly budget: Budget,
    private readonly storeTimeout: number,
  ) {}

  /** Resolves after the first attempt, whether or not it worked. */
  write(write: Write): Promise<void> {
    this.count(write, 1)
    return write.attempt(false).then(
      () => this.count(write, -1),
      () => {
        if (write.bytes) this.unsavedAnswers++
        this.postpone(write)
      },
    )
  }

  /** Undoes a write whose reply never came. It may yet land after the first undoing, but not after the second. */
  undo(write: Write): void {
    this.write(write)
    this.size++
    setTimeout(() => {
      this.size--
      this.write(write)
    }, this.storeTimeout + 50)
  }

  retry(): void {
    clearTimeout(this.timer)
    this.timer = undefined
    for (const write of this.failed.splice(0, RETRIES_AT_ONCE - this.retrying)) {
      this.retrying++
      write.attempt(true).then(
        () => {
          this.retrying--
          if (write.bytes) this.unsavedAnswers--
          this.count(write, -1)
          if (this.retrying === 0 && this.failed.length > RETRIES_AT_ONCE) this.retry()
        },
        () => {
          this.retrying--
          this.postpone(write)
        },
      )
    }
    if (this.failed.length > 0) this.schedule()
  }

  private postpone(write: Write): void {
    this.failed.push(write)
    this.schedule()
  }

  private schedule(): void {
    this.timer ??= setTimeout(() => this.retry(), RETRY_MS)
  }

  private count(write: Write, change: 1 | -1): void {
    this.size += change
    this.budget.add(change * (ENTRY_BYTES + (write.bytes ?? 0)))
  }
}
