// The functions of the native library. `executor/jni.rs` has the other side.
package ferrodml;

import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.spark.SparkEnv;
import org.apache.spark.SparkFiles;

final class Native {
    private static long pool;

    /** The executor's memory pool. The first call loads the library. */
    static synchronized long pool() {
        if (pool == 0L) {
            try {
                System.load(SparkFiles.get("libferrodml.so"));
            } catch (UnsatisfiedLinkError cause) {
                throw new IllegalStateException("an executor cannot load the native library, which needs the driver's"
                        + " kind of processor and a C library at least as new: " + cause.getMessage());
            }
            // Spark 3.5 applies this setting only to the driver.
            Configurator.setRootLevel(Level.toLevel(SparkEnv.get().conf().get("spark.log.level")));
            pool = open(Memory.Own.POOL);
        }
        return pool;
    }

    static void fail(byte[] error) {
        throw new Failure(error);
    }

    private static native long open(long budget);

    static native long decode(long pool, byte[] bytes);

    static native byte[] encode(long parcel);

    static native long size(long parcel);

    static native void free(long parcel);

    static native long run(long pool, byte[] program, int partition, int threads, Task task);
}
