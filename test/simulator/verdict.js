const SETTLED = ['replayed', 'executed', 'response-unavailable', 'outcome-unknown', 'caller-mismatch', 'key-reused']

/** The promises, checked as a history goes. */
export class Verdict {
  violations = []

  constructor(world) {
    this.world = world
  }

  fail(promise, detail) {
    this.world.note(`VIOLATION of ${promise}: ${detail}`)
    this.violations.push(`${promise}: ${detail}`)
  }

  /** Under `onUnknown: retry` a key may run again after each unknown outcome, until it has a stored answer. */
  ran({ order, cameAfterReplay }, run) {
    const mayRunAgain = order.retries && !cameAfterReplay && (!this.world.isGentle || order.runs.length <= order.doubts)
    if (order.key && order.runs.length > 0 && !mayRunAgain) this.fail('at most once', `${order.key} ran again`)
    order.runs.push(run)
  }

  entered(account, holder, previous) {
    if (!(holder.fence > (previous?.fence ?? 0)))
      this.fail('growing fences', `${account} got ${holder.fence} after ${previous?.fence}`)
    // A fence is the time of its grant, for as long as the store's clock is right.
    const { time, server, settings } = this.world
    const grantEnds = time.now + holder.fence / 1000 - server.table.now() + settings.deadline + settings.lease
    if (server.process.skew === 0 && holder.until > grantEnds)
      this.fail('no overlap', `${account} is used past its grant`)
    if (previous?.until > time.now) this.fail('no overlap', `${account} has two holders`)
  }

  answered({ order, caller, amount }, { outcome, status, body }) {
    if (outcome === 'internal-error') this.fail('no bugs', `${order.key} got internal-error`)
    // A client can follow a redirect before the store has it, and is then refused.
    if (outcome === 'key-reused' && order.firstPath === order.path && order.amounts.size === 1)
      this.fail('the truth', `${order.key} was taken for another request`)
    if (outcome === 'response-unavailable' && order.runs.length === 0) this.fail('the truth', `${order.key} never ran`)
    if (outcome === 'caller-mismatch' && order.callers.size === 1)
      this.fail('the truth', `${order.key} has only one caller`)
    if (outcome === 'outcome-unknown' && this.world.isGentle && order.doubts === 0)
      this.fail('the truth', `${order.key} is not in doubt`)
    // Without a takeover, the first client's answer is the one that is replayed.
    const isTheAnswer = outcome === 'replayed' || (outcome === 'executed' && !order.retries)
    if (!order.key || !isTheAnswer || status === 307) return
    const run = order.runs.find((each) => each.body === body.trim())
    if (!run) this.fail('one answer per key', `${order.key} was answered "${body}", which the upstream never said`)
    else if (run.caller !== caller || run.amount !== amount)
      this.fail('one answer per key', `${order.key} was replayed to another caller or request`)
    // After a takeover there are two true answers, and a store that forgets may keep either.
    const mayDiffer = order.retries && this.world.losesData
    if (order.replays.add(run).size > 1 && !mayDiffer)
      this.fail('one answer per key', `${order.key} was replayed with two answers`)
  }

  /** For a key that nobody is working on, once the faults are over. */
  settled(order, outcome, isListed) {
    if (!SETTLED.includes(outcome)) this.fail('every key settles', `${order.key} still gets ${outcome}`)
    if (outcome === 'outcome-unknown' && !isListed)
      this.fail('every key settles', `${order.key} is unknown, and not listed`)
  }

  atRest({ name, core }) {
    const { budget, waitingRoom } = core
    if (!core.isIdle() || budget.used !== 0 || waitingRoom.size !== 0)
      this.fail('every key settles', `${name} is not at rest`)
  }
}
