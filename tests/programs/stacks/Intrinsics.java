import java.io.Serializable;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.*;
import java.util.function.IntSupplier;
import java.util.zip.*;
import javax.crypto.Cipher;
import javax.crypto.spec.*;

/** Spends the given milliseconds in each job that is named, or in all, under main, spin and batch. */
public class Intrinsics {
    interface Job { long run(int turn) throws Exception; }

    static final byte[] bytes = new byte[512];
    static final String[] words = {"order-number-0001", "order-number-0002", "order-number-\u20ac003", "order"};
    static final Object[] things = {"", 1, new ArrayList<>(), new TreeMap<>(), new Object(), 1.0};
    static volatile long sink;

    static long batch(Job job) throws Exception {
        long sum = 0;
        for (int turn = 0; turn < 200; turn++) sum += job.run(turn);
        return sum;
    }

    static void spin(Job job, long ms) throws Exception {
        for (long end = System.nanoTime() + ms * 1000000; System.nanoTime() < end;) sink += batch(job);
    }

    static Job digest(String name) throws Exception {
        MessageDigest digest = MessageDigest.getInstance(name);
        return turn -> digest.digest(bytes)[0];
    }

    static Job cipher(String name) throws Exception {
        Cipher cipher = Cipher.getInstance(name);
        cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(bytes, 0, 16, "AES"), new IvParameterSpec(bytes, 0, 16));
        return turn -> cipher.update(bytes).length;
    }

    static Job checksum(Checksum sum) { return turn -> { sum.update(bytes); return sum.getValue(); }; }
    public static int work(int rounds) { for (int i = 0; i < rounds; i++) sink += i; return rounds; }
    public static int work(String text, long[] unused) { return work(300) + text.length(); }

    public static void main(String[] arguments) throws Exception {
        BigInteger large = BigInteger.ONE.shiftLeft(1023).subtract(BigInteger.valueOf(361));
        Method reflected = Intrinsics.class.getMethod("work", String.class, long[].class);
        IntSupplier proxy = (IntSupplier) Proxy.newProxyInstance(Intrinsics.class.getClassLoader(),
            new Class<?>[] {IntSupplier.class}, (self, method, none) -> reflected.invoke(null, "", null));
        Map<String, Job> jobs = new LinkedHashMap<>();

        jobs.put("generated", turn -> proxy.getAsInt());
        jobs.put("compare", turn -> words[turn & 3].compareTo(words[turn >> 2 & 3]));
        jobs.put("search", turn -> words[turn & 3].indexOf(words[turn >> 2 & 3]) + words[turn & 3].indexOf("-00"));
        jobs.put("encode", turn -> new String(words[turn & 3].getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8).hashCode());
        jobs.put("copy", turn -> Arrays.copyOf(things, 6, Object[].class).length + Arrays.mismatch(bytes, bytes.clone()));
        jobs.put("cast", turn -> (things[turn % 6] instanceof Serializable ? 1 : 0) + (things[turn % 6] instanceof Cloneable ? 1 : 0));
        jobs.put("math", turn -> (long) (Math.sin(turn) + Math.tan(turn) + Math.pow(turn, 1.7) + Math.log(turn) + Math.exp(turn) + turn % 1.3));
        jobs.put("large", turn -> large.shiftRight(turn + 1).modPow(BigInteger.valueOf(17), large).multiply(large).intValue());
        jobs.put("base64", turn -> Base64.getDecoder().decode(Base64.getEncoder().encode(bytes)).length);
        for (String name : List.of("MD5", "SHA-1", "SHA-256", "SHA-512")) jobs.put(name, digest(name));
        for (String name : List.of("AES/CBC/NoPadding", "AES/CTR/NoPadding")) jobs.put(name, cipher(name));
        for (Checksum sum : List.of(new CRC32(), new CRC32C(), new Adler32())) jobs.put(sum.getClass().getSimpleName(), checksum(sum));
        if (arguments.length > 1) jobs.keySet().retainAll(Arrays.asList(arguments));
        if (Boolean.getBoolean("waits")) {
            System.out.println("ready");
            System.in.read();
        }
        for (Job job : jobs.values()) spin(job, Long.parseLong(arguments[0]));
    }
}
