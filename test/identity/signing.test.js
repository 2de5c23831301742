import { createHmac, randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { answer, expectOutcome, useRig } from '../support/rig.js'
import { reset, STORES } from '../support/scene.js'

let clock = 1_700_000_000

/** One attempt by a client that stamps and signs each attempt anew, so that both caller and fingerprint change. */
function signed(gateway, path, key, headers) {
  const target = `${path}?timestamp=${clock++}`
  const authorization = `HMAC ${createHmac('sha256', 'secret').update(target).digest('hex')}`
  return gateway.post(target, key, { headers: { authorization, ...headers } })
}

describe.each(STORES)('a client that signs each attempt, on %s', (store) => {
  const rig = useRig(store, {
    routes: [{ match: 'POST /named', caller: 'header.X-Api-Key', ignore: ['query.timestamp'] }],
  })

  describe.each([
    ['a plain key', () => `order-${Math.random()}`],
    ['a UUID', randomUUID],
  ])('under %s', (_kind, newKey) => {
    test('runs once', async () => {
      const key = newKey()
      await expectOutcome(signed(rig.a, '/debit', key), '201')
      await expectOutcome(signed(rig.b, '/debit', key), '422 caller-mismatch')
      expect(rig.upstream.count(key)).toBe(1)
    })

    test('runs once when the timestamp is in the body', async () => {
      const key = newKey()
      const attempt = (n) => ({ headers: { authorization: `HMAC ${n}` }, body: { amount: 100, timestamp: n } })
      await expectOutcome(rig.a.post('/debit', key, attempt(1)), '201')
      await expectOutcome(rig.b.post('/debit', key, attempt(2)), '422 caller-mismatch')
      expect(rig.upstream.count(key)).toBe(1)
    })

    test('runs once while its first attempt is running, and after that is lost', async () => {
      const key = newKey()
      const arrival = rig.upstream.hold(key)
      const first = signed(rig.a, '/debit', key)
      const { finish } = await arrival
      await expectOutcome(signed(rig.b, '/debit', key), '422 caller-mismatch')
      finish(reset)
      await expectOutcome(first, '502 outcome-unknown')
      await expectOutcome(signed(rig.b, '/debit', key), '422 caller-mismatch')
      expect(rig.upstream.count(key)).toBe(1)
    })

    test('runs after a refusal of its signature', async () => {
      const key = newKey()
      rig.upstream.next(key, answer(401))
      await expectOutcome(signed(rig.a, '/debit', key), '401')
      await expectOutcome(signed(rig.b, '/debit', key), '201')
    })

    test.each([307, 308])('runs once across a %i, wherever its retry starts', async (status) => {
      const key = newKey()
      rig.upstream.next(key, answer(status, { location: '/v2/debit' }))
      const follow = (gateway, n) => gateway.post('/v2/debit', key, { headers: { authorization: `HMAC ${n}` } })
      await expectOutcome(signed(rig.a, '/v1/debit', key), `${status}`)
      await expectOutcome(follow(rig.b, 1), '201')
      await expectOutcome(signed(rig.b, '/v1/debit', key), '422 caller-mismatch')
      await expectOutcome(follow(rig.a, 2), '422 caller-mismatch')
      await expectOutcome(signed(rig.a, '/v2/debit', key), '422 caller-mismatch')
      expect(rig.upstream.seen(key).filter(({ url }) => url.startsWith('/v2'))).toHaveLength(1)
    })

    test('runs once when it follows a 307 with the same signature, then signs a retry to the new place', async () => {
      const key = newKey()
      const headers = { authorization: 'HMAC 1' }
      rig.upstream.next(key, answer(307, { location: '/v2/debit?timestamp=1' }))
      await expectOutcome(rig.a.post('/v1/debit?timestamp=1', key, { headers }), '307')
      await expectOutcome(rig.b.post('/v2/debit?timestamp=1', key, { headers }), '201')
      await expectOutcome(signed(rig.a, '/v2/debit', key), '422 caller-mismatch')
      expect(rig.upstream.count(key)).toBe(2)
    })

    test('gets its replay once the route names the caller and ignores the timestamp', async () => {
      const key = newKey()
      await expectOutcome(signed(rig.a, '/named', key, { 'x-api-key': 'one' }), '201')
      await expectOutcome(signed(rig.b, '/named', key, { 'x-api-key': 'one' }), '201 replayed')
      await expectOutcome(signed(rig.b, '/named', key, { 'x-api-key': 'two' }), '201')
    })
  })
})
