import { keepTrying, newOrder, openAttempts, send } from './clients.js'
import { STORMY_MS, stageFaults } from './faults.js'
import { listUnknown, through } from './operator.js'
import { World } from './world.js'

/** After the last fault begins: time for a pause or an outage to end, and for a dead gateway to be given up. */
const HEALING_MS = 6000

/** Plays one history, and gives the promises that it broke. The same seed always gives the same history. */
export async function play(seed, counts, trace) {
  const world = new World(seed, counts, trace)
  await world.time.run(story(world)).catch((error) => world.verdict.fail('no bugs', error.stack))
  return world.verdict.violations
}

async function story(world) {
  const { time, random, verdict, settings } = world
  await Promise.all(world.gateways.map(({ started }) => started))
  world.orders = Array.from({ length: random.between(2, 5) }, (_, number) => newOrder(world, number))
  for (const order of world.orders) {
    const start = random.between(0, STORMY_MS / 2)
    for (let copies = random.between(1, 3); copies > 0; copies--) {
      time.after(start + random.pick([0, 1, 20, random.between(0, 2500)]), () => keepTrying(world, order))
    }
  }
  stageFaults(world)
  await time.sleep(STORMY_MS + 1)

  world.note('the faults end')
  world.isCalm = true
  world.upstream.isHealthy = true
  world.server.faultRate = 0
  for (const gateway of world.gateways) gateway.skew = 0
  await time.sleep(HEALING_MS)
  // A write-back that arrives late can bring back a claim that was freed. It then reads as running until its deadline.
  if (!world.hasLateWriteBack) await checkNothingReadsAsRunning(world)

  // By then the last request has reached its deadline, and its grant has expired.
  await time.sleep(settings.deadline + settings.lease)
  for (const order of world.orders.filter(({ key }) => key)) {
    const gateway = random.pick(world.gateways)
    let seen = await send(world, gateway, order, { path: order.firstPath })
    if (seen.status === 307) seen = await send(world, gateway, order)
    const listed = seen.outcome === 'outcome-unknown' ? await through(world, gateway, () => listUnknown(gateway)) : []
    verdict.settled(
      order,
      seen.outcome,
      listed?.some(({ id }) => id === seen.id),
    )
  }
  await time.sleep(100)
  for (const gateway of world.gateways) verdict.atRest(gateway)
}

/** A key that reads as running is hidden from the operator, so someone must really be running it. */
async function checkNothingReadsAsRunning(world) {
  const gateway = world.random.pick(world.gateways)
  const idle = world.orders.filter((order) => openAttempts(order).length === 0)
  const all = await through(world, gateway, async () => {
    const listed = []
    for await (const page of gateway.core.operator.list({})) listed.push(...page)
    return listed
  })
  if (!all) world.verdict.fail('every key settles', 'the keys cannot be listed')
  for (const { key, state } of all ?? []) {
    if ((state === 'running' || state === 'waiting') && idle.some((order) => order.key === key)) {
      world.verdict.fail('every key settles', `${key} reads as ${state}, and nobody is running it`)
    }
  }
}
