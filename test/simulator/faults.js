import { resolveUnknownKeys } from './operator.js'
import { MemoryTable } from './product.js'

/** Faults begin within this time. */
export const STORMY_MS = 5000
/** Longer than a write-back can take, with the pauses and lost batches that may come on top. */
const RECOVERY_MS = 4000

/**
 * Schedules one history's faults. They stay inside the promise: the store loses only what running gateways wrote,
 * and those all come back in time to be waited for.
 */
export function stageFaults(world) {
  const { time, random, server, settings } = world
  const at = (ms, name, action) =>
    time.after(ms, () => {
      world.count(`fault: ${name}`)
      action()
    })
  const anyTime = () => random.between(0, STORMY_MS)
  const repeat = (most, stage) => Array.from({ length: Math.max(random.between(-1, most), 0) }, stage)

  repeat(4, () => at(anyTime(), 'operator', () => resolveUnknownKeys(world)))
  if (world.isGentle) return
  server.faultRate = random.pick([0, 0, 0.02, 0.1])
  const loss = random.chance(0.4) && stageLoss(world, at)
  world.losesData = Boolean(loss)
  const isNearLoss = (from, to) => loss && from <= loss.until && to >= loss.since

  repeat(2, () => {
    const [start, index] = [anyTime(), random.between(0, world.gateways.length - 1)]
    if (isNearLoss(start, start + 2000)) return
    at(start, 'crash', () => world.replace(index))
  })
  let hasPausedNearLoss = false
  repeat(3, () => {
    const start = anyTime()
    let lasts = random.between(1, 2.5 * settings.lease)
    if (isNearLoss(start, start + lasts)) {
      if (hasPausedNearLoss) return
      hasPausedNearLoss = true
      lasts = Math.min(lasts, 1500)
    }
    at(start, 'pause', () => {
      const gateway = random.pick(world.gateways)
      world.note(`${gateway.name} is paused for ${lasts}`)
      gateway.pause(lasts)
    })
  })
  repeat(2, () =>
    at(anyTime(), "a gateway's clock jumps", () => {
      const gateway = random.pick(world.gateways)
      gateway.skew = random.between(-15_000, 15_000)
      world.note(`the clock of ${gateway.name} is off by ${gateway.skew}`)
    }),
  )
  // Not forward: a grant lasts by the store's clock, so that would end grants early.
  repeat(1, () =>
    at(anyTime(), "the store's clock goes back", () => {
      server.process.skew -= random.between(1, 500)
      world.note(`the store's clock is off by ${server.process.skew}`)
    }),
  )
  repeat(1, () =>
    at(anyTime(), 'store restart', () => {
      world.note('the store restarts whole')
      server.restart(server.table, random.between(1, 1000))
    }),
  )
}

/** Gives the span in which every gateway has to keep running. */
function stageLoss(world, at) {
  const { time, random, server } = world
  const restartAt = random.between(0, STORMY_MS)
  const downtime = random.between(1, 1000)
  const isEmpty = random.chance(0.4)
  const since = isEmpty ? 0 : random.between(0, restartAt)
  let snapshot = new MemoryTable(server.process.clock.now)
  if (!isEmpty) {
    time.after(since, () => {
      world.note('the store takes a snapshot')
      snapshot = server.table.snapshot()
    })
  }
  at(restartAt, isEmpty ? 'store comes back empty' : 'store comes back from a snapshot', () => {
    world.note(`the store restarts ${isEmpty ? 'empty' : 'from its snapshot'}`)
    server.restart(snapshot, downtime)
  })
  return { since, until: restartAt + downtime + RECOVERY_MS }
}
