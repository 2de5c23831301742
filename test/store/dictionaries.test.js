import { randomUUID } from 'node:crypto'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { stopAll, until } from '../support/process.js'
import { dictionaryNames, stage } from '../support/scene.js'

let scene

// Each route's answers have a member named after it, which tells its dictionary from the others.
beforeAll(async () => {
  scene = await stage({
    routes: [
      { match: '/signed' },
      { match: '/nonce' },
      { match: '/token', caller: 'header.Authorization' },
      { match: '/session', caller: 'cookie.visit' },
      { match: '/members', caller: 'header.X-Member' },
    ],
    handler(run, res) {
      const members = [...'abcdefghijkl'].map((letter, i) => [`${run.url.slice(1)}_member_${letter}`, run.number * i])
      res.writeHead(201, { server: 'acme/7.3' })
      res.end(JSON.stringify({ iban: 'GB29-NWBK-6016-1331', ...Object.fromEntries(members) }))
    },
  })
})
afterAll(stopAll)

function dictionaryOf(route, headers) {
  const { gateway, redis } = scene
  return until(async () => {
    await Promise.all(Array.from({ length: 32 }, () => gateway.post(`/${route}`, randomUUID(), { headers: headers() })))
    const dictionaries = await redis.client.mget(await dictionaryNames(redis))
    return dictionaries.find((text) => text.includes(`${route}_member_`))
  })
}

test.each([
  ['signed', () => ({ authorization: `HMAC ${randomUUID()}` })],
  ['nonce', () => ({ 'x-auth-nonce': randomUUID() })],
  ['token', () => ({ authorization: `Bearer ${randomUUID()}` })],
  ['session', () => ({ cookie: `visit=${randomUUID()}` })],
])('the account number of one user with ever new credentials enters no dictionary: %s', async (route, headers) => {
  const dictionary = await dictionaryOf(route, headers)
  expect(dictionary).toContain('acme/7.3')
  expect(dictionary).not.toContain('GB29')
})

test('a value that many named users receive does enter', async () => {
  expect(await dictionaryOf('members', () => ({ 'x-member': randomUUID() }))).toContain('GB29-NWBK-6016-1331')
})
