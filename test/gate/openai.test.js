import { randomUUID } from 'node:crypto'
import OpenAI from 'openai'
import { describe, expect, test } from 'vitest'
import { freePort } from '../support/process.js'
import { answer, expectOutcome, useRig } from '../support/rig.js'
import { reset } from '../support/scene.js'

const config = async () => ({
  routes: [
    { match: 'POST /locked/*', lock: ['model'], lockWait: '50ms' },
    { match: 'POST /down/*', upstream: `http://127.0.0.1:${await freePort()}` },
    { match: 'POST /required', requireKey: true },
    { match: 'POST /impatient', timeout: '100ms' },
  ],
})

describe("OpenAI's SDK", () => {
  const rig = useRig('embedded', config)

  /** One call, with the SDK's own two retries. `attempts` gains each response, and `after` may then throw. */
  function call(base, headers, after = () => {}) {
    const attempts = []
    async function watchedFetch(...request) {
      const response = await fetch(...request)
      after(attempts.push(response))
      return response
    }
    const client = new OpenAI({ apiKey: 'sk-loopback', baseURL: rig.a.url + base, fetch: watchedFetch })
    return { attempts, result: client.chat.completions.create({ model: 'any', messages: [] }, { headers }) }
  }

  test.each([
    ['passes through', '/v1'],
    ['holds a lock', '/locked'],
  ])('does not retry a keyless request that %s and ends unknown', async (_what, base) => {
    rig.upstream.next(base, reset, reset, reset)
    const { attempts, result } = call(base, { 'x-label': base })
    await expect(result).rejects.toMatchObject({ status: 502, code: 'outcome-unknown' })
    expect([attempts.length, rig.upstream.seen(base).length]).toEqual([1, 1])
  })

  test('retries a request that was never sent', async () => {
    const { attempts, result } = call('/down', { 'idempotency-key': randomUUID() })
    await expect(result).rejects.toMatchObject({ status: 502, code: 'upstream-unreachable' })
    expect(attempts).toHaveLength(3)
  })

  test('gets a replay under a plain key when the first response is lost', async () => {
    const { attempts, result } = call('/v1', { 'idempotency-key': 'job-1' }, (count) => {
      if (count === 1) throw new TypeError('fetch failed')
    })
    expect(await result).toEqual({ run: rig.upstream.seen('job-1')[0].number })
    expect([attempts.length, rig.upstream.count('job-1')]).toEqual([2, 1])
  })
})

describe('X-Should-Retry, and the ID in the body', () => {
  const rig = useRig('embedded', config)

  const after = (handler, options) => async (key) => {
    rig.upstream.next(key, handler)
    await rig.a.post('/pay', key)
    return rig.a.post('/pay', key, options)
  }
  const during = (path, keyOfSecond) => async (key) => {
    const first = await rig.begin(path, key)
    return rig.a.post(path, keyOfSecond ?? key).finally(first.finish)
  }

  test.each([
    ['409 in-progress', true, during('/pay')],
    ['409 resource-busy', true, during('/locked', 'second')],
    ['422 key-reused', false, after(answer(200), { body: { amount: 1 } })],
    ['422 caller-mismatch', false, after(answer(200), { headers: { authorization: 'other' } })],
    ['502 upstream-unreachable', true, (key) => rig.a.post('/down', key)],
    ['502 outcome-unknown', false, after(reset)],
    ['504 upstream-timeout', true, async (key) => (await rig.begin('/impatient', key)).response],
  ])('%s says %s, and gives its ID', async (expected, retry, stage) => {
    const { headers, json, id } = await expectOutcome(stage(randomUUID()), expected)
    expect(headers['x-should-retry']).toBe(String(retry))
    expect(id).toMatch(/^[0-9a-f]{24}$/)
    expect(json().id).toBe(id)
  })

  test('a refusal without a key says false, and has no ID', async () => {
    const { headers, json } = await expectOutcome(rig.a.post('/required'), '400 key-missing')
    expect(headers['x-should-retry']).toBe('false')
    expect(json()).not.toHaveProperty('id')
  })
})
