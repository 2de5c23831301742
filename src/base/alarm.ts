import type { Clock, Timer } from './clock.js'

/** A sleep that can be ended early. A ring that comes before the sleep ends the next one at once. */
export class Alarm {
  private hasRung = false
  private wake: (() => void) | undefined

  constructor(private readonly clock: Clock) {}

  ring(): void {
    this.hasRung = true
    this.wake?.()
  }

  async sleep(ms: number): Promise<void> {
    if (!this.hasRung) {
      let timer: Timer | undefined
      await new Promise<void>((resolve) => {
        this.wake = resolve
        timer = this.clock.after(ms, resolve)
      })
      this.clock.cancel(timer)
    }
    this.hasRung = false
  }
}
