import { fingerprintOf, identifyByDefault, resourcesOf } from './product.js'

const ACCOUNTS = ['a', 'b', 'c']
/** What a client tries again after. */
const RETRYABLE = /in-progress|busy|unavailable|unreachable|timeout|released|ambiguous|unknown|hung-up/

/** One operation that a client wants done, under one key or none. */
export function newOrder({ random }, number) {
  const uuid = `0000000${number}-0000-4000-8000-${random.bytes(6).toString('hex')}`
  const accounts = random.chance(0.5) ? [random.pick(ACCOUNTS), random.pick(ACCOUNTS)] : []
  const key = accounts.length > 0 && random.chance(0.15) ? undefined : random.pick([uuid, `order-${number}`])
  const retries = random.chance(0.3)
  const path = `/${accounts.length > 0 ? 'locked' : 'plain'}/${retries ? 'retry' : 'block'}`
  const firstPath = key && random.chance(0.1) ? '/moved' : path
  return {
    key,
    accounts,
    retries,
    path,
    firstPath,
    runs: [],
    replays: new Set(),
    attempts: new Set(),
    busyUntil: 0,
    doubts: 0,
    callers: new Set(),
    amounts: new Set(),
  }
}

function operationOf(routes, attempt, path) {
  const { key, accounts } = attempt.order
  const route = routes.find(({ name }) => name === path) ?? routes.at(-1)
  const headers = [
    'Host',
    'api.test',
    'Authorization',
    attempt.caller,
    'X-From',
    accounts[0] ?? '',
    'X-To',
    accounts[1] ?? '',
  ]
  const view = {
    method: 'POST',
    target: path,
    path,
    query: '',
    headers,
    route,
    segments: [],
    body: { identity: String(attempt.amount) },
  }
  return {
    route,
    method: 'POST',
    path,
    identity: key && identifyByDefault(view, key),
    fingerprint: key ? fingerprintOf(view, key) : '',
    resources: resourcesOf(view),
    request: () => ({ target: path, headers: [...headers], attempt }),
  }
}

/** One request to one gateway. It resolves with what the client saw. */
export function send(world, gateway, order, { path = order.path, caller = 'owner', amount = 1, patience = 5000 } = {}) {
  const attempt = { order, caller, amount, gateway, isSent: false }
  order.callers.add(caller)
  order.amounts.add(amount)
  order.attempts.add(attempt)
  return new Promise((resolve) => {
    const leaving = []
    let [status, body] = [0, '']
    const see = (outcome) => {
      if (client.gone) return
      client.gone = true
      const seen = { outcome, status, body, id: client.id }
      world.note(
        `${caller} of ${order.key} at ${path} gets ${outcome} ${status || ''} ${body.trim()} from ${gateway.name}`,
      )
      world.verdict.answered(attempt, seen)
      world.count(outcome)
      resolve(seen)
    }
    const client = {
      id: undefined,
      gone: false,
      unread: 0,
      whenGone: (listener) => leaving.push(listener),
      whenDrained() {},
      hold() {},
      refuse: ({ code }) => see(code),
      end: see,
      begin(head) {
        status = head.status
      },
      write(chunk) {
        body += chunk
        return true
      },
      replay(answer) {
        ;[status, body] = [answer.status, String(answer.body[0])]
        see('replayed')
      },
    }
    world.time.after(patience, () => {
      if (!client.gone) gateway.after(0, () => leaving.map((listener) => listener()))
      see('hung-up')
    })
    const operation = operationOf(world.config.routes, attempt, path)
    gateway.after(1, () => gateway.core.gate.handle(operation, client, () => order.attempts.delete(attempt)))
  })
}

/** The requests for this order that a living gateway has not finished. */
export const openAttempts = (order) => [...order.attempts].filter(({ gateway }) => !gateway.isDead)

/** Sends the order, follows a redirect and retries, through any gateway, until the faults end. */
export async function keepTrying(world, order) {
  const { time, random } = world
  for (let path = order.firstPath, tries = 0; tries < 8 && !world.isCalm; tries++) {
    await order.operatorAtWork
    const caller = random.chance(0.05) ? 'stranger' : 'owner'
    const amount = random.chance(0.04) ? 2 : 1
    const patience = random.chance(0.2) ? random.between(1, 500) : 5000
    const { outcome, status } = await send(world, random.pick(world.gateways), order, {
      path,
      caller,
      amount,
      patience,
    })
    if (status === 307) path = order.path
    else if (!RETRYABLE.test(outcome) && random.chance(0.5)) return
    await time.sleep(random.between(1, 700))
  }
}
