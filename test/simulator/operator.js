import { openAttempts } from './clients.js'

export async function listUnknown(gateway) {
  const listed = []
  for await (const page of gateway.core.operator.list({ unknown: true })) listed.push(...page)
  return listed
}

/** Runs `work` in a gateway's process, as the admin API would. It gives nothing if the store fails or the gateway dies. */
export function through(world, gateway, work) {
  return new Promise((resolve) => {
    gateway.after(0, () => work().then(resolve, () => resolve()))
    gateway.onDeath.push(resolve)
    if (gateway.isDead) world.time.after(0, resolve)
  })
}

/** An operator who checks the upstream's books, once nobody can still send the request, and then tells the truth. */
export async function resolveUnknownKeys(world) {
  const gateway = world.random.pick(world.gateways)
  for (const { id, key, path } of (await through(world, gateway, () => listUnknown(gateway))) ?? []) {
    const order = world.orders.find((each) => each.key === key)
    const isQuiet = order.busyUntil < world.time.now && openAttempts(order).every(({ isSent }) => isSent)
    if (order.retries || order.operatorAtWork || !isQuiet) continue
    const run = path === order.path ? order.runs[0] : undefined
    // If the store has lost a release, the record may be that of the attempt before it, and of another caller.
    if (run && order.wasReleased && world.losesData) continue
    order.wasReleased ||= !run
    const answer = run && { status: run.status, reason: '', body: Buffer.from(run.body) }
    const force = world.random.chance(0.7)
    world.note(`the operator ${answer ? 'completes' : 'releases'} ${key} through ${gateway.name}`)
    order.operatorAtWork = through(world, gateway, () =>
      gateway.core.operator.resolve([id], { answer, force, by: 'operator' }),
    )
    const [{ result } = {}] = (await order.operatorAtWork) ?? []
    order.operatorAtWork = undefined
    world.note(`${key}: ${result}`)
    if (result === 'completed' || result === 'released') world.count(`operator: ${result}`)
  }
}
