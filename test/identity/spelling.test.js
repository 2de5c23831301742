import { randomUUID } from 'node:crypto'
import Stripe from 'stripe'
import { describe, expect, test } from 'vitest'
import { recipe } from '../recipes/load.js'
import { answer, expectOutcome, useRig } from '../support/rig.js'
import { reset, STORES } from '../support/scene.js'

const PATH = '/webhooks/stripe'
const SPELLINGS = [
  '/webhooks/stripe;x',
  '/webhooks/stripe/',
  '/webhooks/STRIPE',
  '/webhooks//stripe',
  '//webhooks/stripe',
  '/webhooks/%73tripe',
  '/webhooks/./stripe',
]
const SECRET = 'the signing secret'

/** The gateway reads every spelling as the route. This site knows only one, and has a page for all other paths. */
function site({ url, body, headers }, res) {
  if (url !== PATH) return res.end('the home page')
  try {
    Stripe.webhooks.constructEvent(body, headers['stripe-signature'], SECRET)
    res.end('handled')
  } catch {
    res.writeHead(400).end()
  }
}

let timestamp = Math.floor(Date.now() / 1000)

/** A new attempt to deliver an event. With a `secret` of null it has no signature. */
function event(id, secret = SECRET) {
  const body = JSON.stringify({ id })
  const signature =
    secret && Stripe.webhooks.generateTestHeaderString({ payload: body, secret, timestamp: timestamp++ })
  return { body, headers: { host: 'shop.test', 'x-label': id, ...(signature && { 'stripe-signature': signature }) } }
}

describe.each(STORES)('other spellings of a webhook path, on %s', (store) => {
  const rig = useRig(store, recipe('stripe-webhooks'), { handler: site })
  const paths = (id) => rig.upstream.seen(id).map(({ url }) => url)

  async function expectHandledOnce(id) {
    expect((await expectOutcome(rig.b.post(PATH, undefined, event(id)), '200')).text).toBe('handled')
    expect((await expectOutcome(rig.a.post(PATH, undefined, event(id)), '200 replayed')).text).toBe('handled')
    expect(paths(id).filter((path) => path === PATH)).toHaveLength(1)
  }

  describe.each(SPELLINGS)('%s', (spelling) => {
    test.each([
      ['no signature', null],
      ['a wrong signature', 'wrong'],
    ])('with %s does not use up the ID of a real event', async (_what, secret) => {
      const id = randomUUID()
      await expectOutcome(rig.a.post(spelling, undefined, event(id, secret)), '200')
      await expectHandledOnce(id)
    })

    test('is refused after the real delivery, which stays stored', async () => {
      const id = randomUUID()
      await expectOutcome(rig.a.post(PATH, undefined, event(id)), '200')
      expect((await rig.b.post(spelling, undefined, event(id, null))).status).toBe(422)
      expect((await expectOutcome(rig.b.post(PATH, undefined, event(id)), '200 replayed')).text).toBe('handled')
      expect(paths(id)).toEqual([PATH])
    })

    // Another site may well serve both spellings with one handler.
    test.each([
      ['before', [spelling, PATH]],
      ['after', [PATH, spelling]],
    ])('%s the same request to the plain path does not make it run twice', async (_when, [first, second]) => {
      const id = randomUUID()
      const request = event(id)
      await expectOutcome(rig.a.post(first, undefined, request), '200')
      await rig.b.post(second, undefined, request)
      expect(paths(id)).toEqual([first])
    })
  })

  test('all of them in turn do not use up the ID', async () => {
    const id = randomUUID()
    for (const spelling of SPELLINGS) await rig.a.post(spelling, undefined, event(id, null))
    await expectHandledOnce(id)
  })

  test('one whose outcome is unknown does not use up the ID', async () => {
    const id = randomUUID()
    rig.upstream.next(id, reset)
    await expectOutcome(rig.a.post(SPELLINGS[0], undefined, event(id, null)), '502 outcome-unknown')
    await expectHandledOnce(id)
  })

  test('an endpoint that was registered with a trailing slash handles each event once', async () => {
    const id = randomUUID()
    rig.upstream.next(id, answer(200, {}, 'handled'))
    await expectOutcome(rig.a.post(`${PATH}/`, undefined, event(id)), '200')
    await expectOutcome(rig.b.post(`${PATH}/`, undefined, event(id)), '200 replayed')
    expect(paths(id)).toHaveLength(1)
  })
})
