/** What the upstream may do with a request. `works` says whether it carries it out. */
const BEHAVIOURS = {
  created: { works: true, status: 201 },
  failed: { works: true, status: 500 },
  slow: { works: true, status: 201, isSlow: true },
  oversized: { works: true, status: 201, padding: 2000 },
  'cut off': { works: true, status: 201, breaks: 'cut-off' },
  refused: { works: false, status: 429 },
  'slowly refused': { works: false, status: 429, isSlow: true },
  'given up by a hop': { works: true, status: 504, answersEarly: true, isSlow: true },
  'reset after the work': { works: true, breaks: 'unknown' },
  'reset during the work': { works: true, breaks: 'unknown', answersEarly: true, isSlow: true },
  'reset before the work': { works: false, breaks: 'unknown' },
  silent: { works: true },
  unreachable: { isUnreachable: true },
}
const MIX = [...Object.keys(BEHAVIOURS), 'created', 'created', 'created', 'slow', 'refused', 'refused']

/** An API that is not idempotent and keeps books. It finishes its work whether or not anyone still listens. */
export class Upstream {
  isHealthy = false
  #serial = 0
  #accounts = new Map()

  constructor(world) {
    this.world = world
  }

  /** What one gateway forwards through. */
  adapterFor(gateway) {
    return { forward: (request, receiver) => this.#forward(gateway, request, receiver) }
  }

  #forward(gateway, request, receiver) {
    const { random, settings } = this.world
    const { attempt, target } = request
    const name = this.isHealthy ? 'created' : random.pick(MIX)
    const behaviour = target === attempt.order.path ? BEHAVIOURS[name] : { works: false, status: 307 }
    attempt.cameAfterReplay = attempt.order.replays.size > 0
    let stage = 'not-sent'
    const end = (outcome) => {
      if (stage === 'over') return
      stage = 'over'
      if (outcome.kind === 'unknown' || behaviour.status === 504) attempt.order.doubts += Number(attempt.isSent)
      receiver.end(outcome)
    }
    const cancel = (reason) => end({ kind: stage, error: new Error(reason) })

    const answer = (body) => {
      const { status, breaks, padding = 0 } = behaviour
      if (stage === 'over') return
      if (status) {
        stage = 'cut-off'
        receiver.head({ status, reason: '', headers: status === 307 ? ['Location', attempt.order.path] : [] })
        receiver.data(Buffer.from(body.padEnd(padding)))
      }
      if (breaks) cancel('reset')
      else if (status) end({ kind: 'answered', trailers: [] })
    }

    const connecting =
      random.chance(0.1) && !this.isHealthy ? random.between(1, 2 * settings.lease) : random.between(0, 2)
    gateway.after(Math.min(connecting, settings.deadline / 2), () => {
      if (stage === 'over') return
      if (behaviour.isUnreachable || !receiver.maySend()) return cancel('not sent')
      stage = 'unknown'
      attempt.isSent = true
      this.world.note(
        `${gateway.name} sends ${attempt.order.key} to ${target}: ${behaviour.status === 307 ? 'moved' : name}`,
      )
      const lasts = behaviour.isSlow
        ? random.between(100, Math.min(settings.deadline - 10, 4000))
        : random.between(1, 30)
      const body = this.#receive(request, behaviour, lasts)
      gateway.after(behaviour.answersEarly ? random.between(1, lasts) : lasts + 1, () => answer(body))
    })
    return { cancel, resume() {} }
  }

  #receive({ attempt, headers }, { works, status }, lasts) {
    const { time, verdict } = this.world
    const { order } = attempt
    const until = time.now + lasts
    order.busyUntil = Math.max(order.busyUntil, until)
    if (!works) return ''
    const run = {
      body: `run ${++this.#serial}`,
      status: status === 500 ? 500 : 201,
      caller: attempt.caller,
      amount: attempt.amount,
    }
    verdict.ran(attempt, run)
    const fence = Number(headers[headers.indexOf('Oncegate-Fence') + 1])
    for (const name of new Set(order.accounts)) {
      const holder = { order, fence, until }
      verdict.entered(name, holder, this.#accounts.get(name))
      this.#accounts.set(name, holder)
    }
    return run.body
  }
}
