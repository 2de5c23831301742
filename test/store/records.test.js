import { randomBytes, randomUUID } from 'node:crypto'
import { afterEach, beforeEach, expect, test } from 'vitest'
import { startGateway } from '../support/gateway.js'
import { startUpstream } from '../support/http.js'
import { stopAll, until } from '../support/process.js'
import { startRedis } from '../support/redis.js'
import { dictionaryNames } from '../support/scene.js'

let redis
let upstream

beforeEach(async () => {
  redis = await startRedis()
  upstream = await startUpstream((run, res) => {
    if (run.url === '/private-reset') return res.destroy()
    const members = Array.from({ length: 25 }, (_, i) => [
      `member_${'abcdefghijklmnopqrstuvwxy'[i]}_of_a_charge`,
      run.number * i,
    ])
    const big = run.url === '/big' ? randomBytes(1000).toString('hex').repeat(1000) : undefined
    res.writeHead(201).end(
      JSON.stringify({
        id: randomUUID(),
        card: `card of ${run.headers.authorization}`,
        big,
        ...Object.fromEntries(members),
      }),
    )
  })
})
afterEach(stopAll)

const start = (store) => startGateway({ upstream: upstream.url, store: { url: redis.url, timeout: '5s', ...store } })
const pay = (gateway, key, path = '/pay') => gateway.post(path, key, { headers: { authorization: 'private-ada' } })
const keyOf = (id) => `og:{${id.slice(0, 2)}}${id.slice(2)}`
const dictionaries = () => dictionaryNames(redis)
const contents = async () =>
  Buffer.concat(await redis.client.mgetBuffer(await redis.client.keys('*'))).toString('latin1')

/** Sends new keys until one is stored against a dictionary. */
function learned(gateway) {
  return until(async () => {
    const answers = await Promise.all(
      Array.from({ length: 20 }, async (_, __, key = randomUUID()) => ({ key, ...(await pay(gateway, key)) })),
    )
    const last = answers.at(-1)
    return (await redis.client.getBuffer(keyOf(last.id)))[2] & 8 && last
  })
}

test('records shrink with no set-up, and another instance replays them and shares the dictionary', async () => {
  const first = await learned(await start())
  expect(await redis.client.strlen(keyOf(first.id))).toBeLessThan(first.body.length / 4)
  const other = await start()
  expect(await pay(other, first.key)).toMatchObject({ replayed: true, text: first.text })
  await learned(other)
  const [dictionary, ...more] = await dictionaries()
  expect(more).toEqual([])
  expect(await redis.client.get(dictionary)).not.toContain('ada')
  expect(await redis.client.pttl(dictionary)).toBeGreaterThan(await redis.client.pttl(keyOf(first.id)))
})

test.each([
  ['lost', (name) => redis.client.del(name)],
  ['damaged', (name) => redis.client.setrange(name, 40, 'XX')],
])('a %s dictionary gives 410, never a wrong body or a second run', async (_, harm) => {
  const writer = await start()
  const first = await learned(writer)
  await writer.stop()
  await harm((await dictionaries())[0])
  const retry = await pay(await start(), first.key)
  expect([retry.status, retry.json().originalStatus, upstream.count(first.key)]).toEqual([410, 201, 1])
})

test('an instance that still has a lost dictionary puts it back', async () => {
  const writer = await start()
  const first = await learned(writer)
  await redis.client.del(await dictionaries())
  await until(async () => (await pay(writer, randomUUID())) && (await dictionaries()).length > 0)
  expect((await pay(await start(), first.key)).text).toBe(first.text)
})

test('a large answer is compressed and replayed whole', async () => {
  const gateway = await start()
  const first = await pay(gateway, 'k', '/big')
  expect(await redis.client.strlen(keyOf(first.id))).toBeLessThan(first.body.length / 10)
  expect((await pay(gateway, 'k', '/big')).body.equals(first.body)).toBe(true)
  expect(upstream.runs).toHaveLength(1)
})

test('encryption hides answers, dictionaries and unknown requests, and keys rotate', async () => {
  const [older, newer] = [1, 2].map(() => randomBytes(32).toString('base64'))
  const before = await start({ encryptionKeys: [older] })
  const old = await learned(before)
  await pay(before, 'private-key', '/private-reset')
  expect(await contents()).not.toMatch(/private|member_|card of/)

  const during = await start({ encryptionKeys: [newer, older] })
  expect((await pay(during, old.key)).text).toBe(old.text)
  expect((await during.cli(['keys', 'list', '--unknown'])).stdout).toContain('/private-reset')
  const fresh = await learned(during)

  const after = await start({ encryptionKeys: [newer] })
  expect((await pay(after, fresh.key)).text).toBe(fresh.text)
  expect((await pay(after, old.key)).code).toBe('response-unavailable')
  expect((await pay(await start(), fresh.key)).code).toBe('response-unavailable')
  expect([upstream.count(old.key), upstream.count(fresh.key)]).toEqual([1, 1])
})

test('turning encryption on keeps what was stored without it', async () => {
  const first = await learned(await start())
  const gateway = await start({ encryptionKeys: [randomBytes(32).toString('base64')] })
  expect(await pay(gateway, first.key)).toMatchObject({ replayed: true, text: first.text })
})
