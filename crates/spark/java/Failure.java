// An error of the native library, on its way from an executor to the driver.
package ferrodml;

final class Failure extends RuntimeException {
    final byte[] encoded;

    Failure(byte[] encoded) {
        super("ferrodml reports this error on the driver");
        this.encoded = encoded;
    }
}
