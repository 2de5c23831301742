import { Client } from 'undici'
import { afterEach, expect, test } from 'vitest'
import { onStop, stopAll, until } from '../support/process.js'
import { OK, rawUpstream } from '../support/raw-upstream.js'

// Each test shows a habit of plain undici that src/http/upstream works around.
// When one fails after an upgrade, see whether the workaround that it names can go.

afterEach(stopAll)

async function dispatch(answer, options, onData) {
  const upstream = await rawUpstream((socket) => socket.write(answer, 'latin1'))
  const client = new Client(upstream.origin)
  onStop(() => client.destroy())
  const seen = { upstream }
  seen.ended = new Promise((resolve) =>
    client.dispatch(
      { method: 'POST', path: '/', ...options },
      {
        onRequestStart() {},
        onResponseStart(_controller, _status, _headers, reason) {
          seen.reason = reason
        },
        onResponseData(controller) {
          seen.hasData = true
          onData?.(controller)
        },
        onResponseEnd: () => resolve('whole'),
        onResponseError: (_controller, error) => resolve(error.message),
      },
    ),
  )
  return seen
}

test('undici drops the answer that follows an unasked 100 (renameContinues)', async () => {
  const { ended } = await dispatch(`HTTP/1.1 100 Continue\r\n\r\n${OK}`)
  expect(await ended).toBe('bad response')
})

test('undici refuses the target * (AsteriskStream)', async () => {
  const { ended } = await dispatch(OK, { method: 'OPTIONS', path: '*' })
  expect(await ended).toMatch(/^path must be/)
})

test('undici takes a reset for the end of an answer with no length (Call.onResponseEnd)', async () => {
  const seen = await dispatch('HTTP/1.1 200 OK\r\n\r\nhalf')
  await until(() => seen.hasData)
  seen.upstream.sockets[0].resetAndDestroy()
  expect(await seen.ended).toBe('whole')
})

test('undici fails an answer that is paused on its last byte when the socket closes (Call.onResponseData)', async () => {
  const seen = await dispatch(OK, {}, (controller) => controller.pause())
  await until(() => seen.hasData)
  seen.upstream.sockets[0].end()
  expect(await seen.ended).toBe('other side closed')
})

test('undici decodes a reason phrase as UTF-8 (reasonBytes)', async () => {
  const seen = await dispatch('HTTP/1.1 204 Tr\xc3\xa8s bien\r\n\r\n')
  expect([await seen.ended, seen.reason]).toEqual(['whole', 'Très bien'])
})
