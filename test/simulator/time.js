const START = 1_800_000_000_000
const MOST_EVENTS = 200_000

/** Simulated time: a queue of events, run in order with nothing real to wait for. */
export class Time {
  now = 0
  /** Latest first. Among events of one moment, the one added last comes first here, and so runs last. */
  #events = []

  /** Calls `action` after `ms`. An event of a dead process is dropped, and that of a paused one waits. */
  after(ms, action, owner) {
    const event = { at: this.now + Math.max(ms, 0), action, owner }
    const events = this.#events
    let position = events.length
    while (position > 0 && events[position - 1].at <= event.at) position--
    events.splice(position, 0, event)
    return event
  }

  sleep(ms) {
    return new Promise((resolve) => this.after(ms, resolve))
  }

  /** Runs events until `story` has ended. */
  async run(story) {
    let isOver = false
    const ended = story.finally(() => {
      isOver = true
    })
    ended.catch(() => {})
    for (let count = 0; !isOver; count++) {
      const event = this.#events.pop()
      if (!event || count > MOST_EVENTS) throw new Error(event ? 'the history never ends' : 'the history is stuck')
      const { at, action, owner } = event
      if (!action || owner?.isDead) continue
      this.now = at
      if (owner?.pausedUntil > at) {
        owner.postponed.push(event)
        continue
      }
      action()
      // A tick runs only once no promise has work left.
      await new Promise(process.nextTick)
    }
    return ended
  }
}

/** A process with a clock of its own, which can be paused, killed or set wrong. */
export class Process {
  isDead = false
  pausedUntil = 0
  postponed = []
  skew = 0

  constructor(time, random) {
    this.time = time
    const born = time.now
    let turn
    this.clock = {
      now: () => START + time.now + this.skew,
      monotonic: () => time.now - born,
      after: (ms, action) => this.after(ms, action),
      cancel(event) {
        if (event) event.action = undefined
      },
      soon: (action) => this.after(0, action),
      endOfTurn: () =>
        (turn ??= new Promise((resolve) =>
          this.after(0, () => {
            turn = undefined
            resolve()
          }),
        )),
      randomBytes: random.bytes,
    }
  }

  after(ms, action) {
    return this.time.after(ms, action, this)
  }

  pause(ms) {
    if (this.pausedUntil > this.time.now) return
    this.pausedUntil = this.time.now + ms
    this.time.after(ms, () => {
      // The event itself may be cancelled by one that runs before it.
      for (const event of this.postponed.splice(0)) this.after(0, () => event.action?.())
    })
  }
}
