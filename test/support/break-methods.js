// Preloaded into the built command. A request with `X-Break: Class.method 1,2` makes that method throw on the first
// and second calls that follow.
import { Budget } from '../../dist/base/budget.js'
import { NodeRequest } from '../../dist/http/listener/request.js'
import { NodeResponder } from '../../dist/http/listener/responder.js'
import { Forwarder } from '../../dist/http/upstream/forwarder.js'
import { Pool } from '../../dist/http/upstream/pool.js'
import { AnswerBuffer } from '../../dist/keys/answer-buffer.js'
import { Claims } from '../../dist/keys/claims.js'
import { Execution } from '../../dist/keys/execution.js'
import { Queues } from '../../dist/locks/queues.js'
import { BodyReader } from '../../dist/proxy/body-reader.js'
import { Handler } from '../../dist/proxy/handler.js'
import { PassThrough } from '../../dist/proxy/pass-through.js'
import { Codec } from '../../dist/records/codec.js'
import { Trainer } from '../../dist/records/compression/trainer.js'
import { Router } from '../../dist/request/router.js'
import { Sender } from '../../dist/store/redis/sender.js'
import { Store } from '../../dist/store/store.js'

const CLASSES = {
  AnswerBuffer,
  BodyReader,
  Budget,
  Claims,
  Codec,
  Forwarder,
  NodeRequest,
  NodeResponder,
  PassThrough,
  Pool,
  Queues,
  Sender,
  Execution,
  Router,
  Store,
  Trainer,
}

function breakMethod(name, calls) {
  const [className, method] = name.split('.')
  const { prototype } = CLASSES[className]
  const original = prototype[method]
  let count = 0
  prototype[method] = function (...args) {
    if (++count === calls.at(-1)) prototype[method] = original
    if (calls.includes(count)) throw new Error(`planted in ${name}`)
    return original.apply(this, args)
  }
}

const { handle } = Handler.prototype
Handler.prototype.handle = function (request, responder) {
  const at = request.headers.indexOf('x-break')
  if (at >= 0) {
    // Taken out, or it would count as part of who the caller is.
    const [name, calls] = request.headers.splice(at, 2)[1].split(' ')
    breakMethod(name, calls.split(',').map(Number))
  }
  return handle.call(this, request, responder)
}
