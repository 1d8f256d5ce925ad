-- For wrk: makes exactly args[1] requests, for the paths args[2...] in turn. Left alone, wrk ends
-- with requests under way that the server counts and wrk does not.
local wanted, paths
local allowed, sent, answered = 0, 0, 0

function init(args)
    wanted = tonumber(args[1])
    paths = {unpack(args, 2)}
end

function delay()
    allowed = allowed + 1
    return allowed > wanted and 3600000 or 0
end

function request()
    sent = sent + 1
    return wrk.format("GET", paths[sent % #paths + 1])
end

function response()
    answered = answered + 1
    if answered == wanted then
        io.stderr:write("all answered\n")
    end
end
