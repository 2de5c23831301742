import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { until } from '../support/process.js'
import { expectOutcome, useRig } from '../support/rig.js'
import { reset, STORES } from '../support/scene.js'

describe.each(STORES)('a completed key on %s', (store) => {
  const byRequest = { key: 'request', caller: 'cookie.sid', ttl: '200ms' }
  const routes = [
    { match: 'POST /checkout', ...byRequest },
    { match: 'POST /patient', ...byRequest, unknownTtl: '1h', timeout: '100ms', deadline: '100ms', lockWait: '50ms' },
    { match: 'POST /brief', ttl: '200ms' },
  ]
  const rig = useRig(store, { routes }, { instances: 1 })

  function form(path, key) {
    const label = randomUUID()
    return { label, submit: () => rig.a.post(path, key, { headers: { cookie: `sid=${label}`, 'x-label': label } }) }
  }

  /** Resolves once a key that is stored now has expired. */
  async function outliveTtl() {
    const { submit } = form('/brief', randomUUID())
    await submit()
    await until(async () => !(await submit()).replayed)
  }

  test.each([
    ['key: request, until its deadline', '/checkout', undefined],
    ['key: request, for its unknownTtl', '/patient', undefined],
    ['a UUID', '/brief', randomUUID()],
    ['a plain key', '/brief', 'order-1'],
  ])('outlasts a short ttl, as it would have while unknown: %s', async (_kind, path, key) => {
    const { label, submit } = form(path, key)
    rig.upstream.next(label, reset)
    const { id } = await submit()
    await until(async () => (await submit()).code === 'outcome-unknown')
    expect((await rig.a.cli(['keys', 'complete', id, '--status', '202'])).code).toBe(0)
    await outliveTtl()
    await expectOutcome(submit(), '202 replayed')
    expect(rig.upstream.seen(label)).toHaveLength(1)
  })
})
