import { randomUUID } from 'node:crypto'
import { afterEach, expect, test } from 'vitest'
import { sleep, stopAll, until } from '../support/process.js'
import { outcome } from '../support/rig.js'
import { DEBIT, recordName, retry, stage, UNTIL_SAVED } from '../support/scene.js'
import { infoField, startCluster, startReplicated, startSentinel } from '../support/topologies.js'

afterEach(stopAll)

const store = { timeout: '1s' }
const AOF = ['--appendonly', 'yes']

/**
 * Sends new keys through two gateways while `successor` falls behind `primary` and is then promoted, though the other
 * replica has more. Every key is then retried through the gateway that did not see it.
 */
async function expectOneRunEach(on, { primary, successor, failOver }) {
  const { gateway, upstream, another } = await stage({ on, store })
  const gateways = [gateway, await another()]
  const orders = []
  let sending = true
  const load = (async () => {
    for (; sending; await sleep(15)) {
      const turn = orders.length
      const key = turn % 4 < 2 ? randomUUID() : `order-${turn}`
      orders.push({ key, first: gateways[turn % 2].post('/payments', key), other: gateways[1 - (turn % 2)] })
    }
  })()
  try {
    await until(() => upstream.runs.length >= 20)
    primary.starve(successor)
    const sent = orders.length
    await until(() => orders.length >= sent + 30)
    await failOver()
    // Until both gateways write to the new primary.
    for (const each of gateways) {
      await until(async () => {
        const { status, id } = await each.post('/payments', randomUUID())
        return status === 201 && (await successor.client.exists(recordName(id))) === 1
      }, 30_000)
    }
  } finally {
    sending = false
    await load
  }

  const firsts = await Promise.all(orders.map(({ first }) => first))
  const retryAll = (options) => Promise.all(orders.map(({ key, other }) => retry(other, key, options)))
  const ranTwice = () => orders.map(({ key }) => key).filter((key) => upstream.count(key) > 1)
  await retryAll({ past: ['store-unavailable'] })
  expect(ranTwice()).toEqual([])
  // Nor is any key left without its answer.
  const retries = await retryAll(UNTIL_SAVED)
  expect(ranTwice()).toEqual([])
  for (const [index, { status, text }] of firsts.entries()) {
    expect(retries[index]).toMatchObject(status === 201 ? { replayed: true, text } : { status: 201 })
  }
}

test('Sentinel: a planned failover to the replica that is behind runs no key twice', async () => {
  const on = await startSentinel({ replicas: 2, relayed: true, args: AOF, downAfter: 10_000 })
  const [primary, successor] = on.nodes
  await expectOneRunEach(on, {
    primary,
    successor,
    async failOver() {
      await on.sentinel.client.call('sentinel', 'failover', 'main')
      await until(async () => (await on.primary()) === successor)
    },
  })
})

test('Cluster: a takeover by the replica that is behind runs no key twice', async () => {
  const on = await startCluster({ replicas: [0, 0], relayed: true, args: AOF })
  const [successor] = on.replicas
  await expectOneRunEach(on, {
    primary: on.primaries[0],
    successor,
    async failOver() {
      await successor.client.cluster('FAILOVER', 'TAKEOVER')
      await until(async () => (await infoField(successor, 'role')) === 'master')
    },
  })
})

test('a write waits for both replicas, and writes resume when one freezes and when the other dies', async () => {
  const { primary, replicas } = await startReplicated({ replicas: 2 })
  const { gateway, upstream } = await stage({ on: primary, store })
  await retry(gateway, 'before')

  replicas[0].signal('SIGSTOP')
  const held = await Promise.all([gateway.post('/payments', 'order-1'), gateway.post(DEBIT)])
  expect(held.map(outcome)).toEqual(['503 store-unavailable', '503 store-unavailable'])
  expect(upstream.runs).toHaveLength(1)
  const answer = await retry(gateway, 'order-1')
  expect(outcome(answer)).toBe('201')
  expect(await replicas[1].client.exists(recordName(answer.id))).toBe(1)

  replicas[0].signal('SIGCONT')
  await replicas[1].stop('SIGKILL')
  const next = await retry(gateway, 'order-2')
  expect(outcome(next)).toBe('201')
  expect(await replicas[0].client.exists(recordName(next.id))).toBe(1)
  expect(outcome(await retry(gateway, undefined, { path: DEBIT, past: ['store-unavailable', 'resource-busy'] }))).toBe(
    '201',
  )
  expect(upstream.runs).toHaveLength(4)
})

test('writes resume beside a replica that still answers but gets no data', async () => {
  const { primary, replicas } = await startReplicated({ replicas: 2, relayed: true })
  const { gateway } = await stage({ on: primary, store })
  await retry(gateway, 'before')
  primary.starve(replicas[0])
  expect(outcome(await retry(gateway, 'order-1'))).toBe('201')
})
