import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { stopAll, until } from '../support/process.js'
import { answer, expectOutcome } from '../support/rig.js'
import { DEBIT, idle, LOCKED_ROUTE, retry, stage } from '../support/scene.js'
import { startCluster } from '../support/topologies.js'

const verdictOf = (gateway) => until(() => gateway.logs().find(({ msg }) => /^store (may have )?lost/.test(msg))?.msg)

describe('a restart that loses nothing undoes nothing', () => {
  let scene, gateway, behind

  beforeAll(async () => {
    scene = await stage({
      defaults: { lockWait: '200ms' },
      routes: [
        LOCKED_ROUTE,
        { match: 'POST /retried', onUnknown: 'retry' },
        { match: 'POST /hook', caller: 'hooks', onUnknown: 'retry' },
      ],
    })
    const { lose, next, begin, another, redis } = scene
    gateway = scene.gateway
    const slowClock = 'const now=Date.now;Date.now=()=>now()-3000'
    behind = await another({ env: { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(slowClock)}` } })

    const ids = [await lose('rerun', { path: DEBIT }), await lose('refused')]
    expect((await gateway.cli(['keys', 'release', '--force', ...ids])).code).toBe(0)
    await expectOutcome(gateway.post(DEBIT, 'rerun'), '201')
    next(answer(429))
    await expectOutcome(behind.post('/payments', 'refused'), '429')

    await lose('taken-over', { path: '/retried' })
    await expectOutcome(behind.post('/retried', 'taken-over'), '201')
    await Promise.all([gateway, behind].map(idle))

    await expectOutcome(gateway.post('/hook/', 'event'), '201')
    await begin('event', { path: '/hook', headers: { 'x-signature': 'real' } })
    await redis.client.save()
    await redis.restart()
  })
  afterAll(stopAll)

  test('no gateway reports a loss', async () => {
    expect(await Promise.all([gateway, behind].map(verdictOf))).toEqual(['store lost nothing', 'store lost nothing'])
  })

  test('a lock that an operator freed stays free', () => expectOutcome(retry(behind, 'next', { path: DEBIT }), '201'))

  test('a released key that the upstream then refused stays free', () => expectOutcome(retry(behind, 'refused'), '201'))

  test('the answer of a takeover stays, though its clock was behind', () =>
    expectOutcome(retry(gateway, 'taken-over', { path: '/retried' }), '201 replayed'))

  test('a running request keeps the key that it took from a stray', () =>
    expectOutcome(behind.post('/hook', 'event', { headers: { 'x-signature': 'again' } }), '409 in-progress'))
})

describe('on Cluster', () => {
  afterAll(stopAll)

  test('a restarted primary recovers while another one is down', async () => {
    const on = await startCluster({ args: ['--cluster-require-full-coverage', 'no'] })
    const { gateway, upstream } = await stage({ on, store: { timeout: '1s' } })
    await Promise.all(Array.from({ length: 60 }, (_, n) => retry(gateway, `order-${n}`)))
    const names = await Promise.all(on.primaries.map(({ client }) => client.keys('og:*')))
    const [down, restarted] = on.primaries.filter((_, i) => !names[i].includes('og:{in}roster'))
    await down.stop()
    await restarted.restart()
    expect(await verdictOf(gateway)).toBe('store lost data')
    await Promise.all(Array.from({ length: 60 }, (_, n) => gateway.post('/payments', `order-${n}`)))
    expect(upstream.runs).toHaveLength(60)
  })
})
