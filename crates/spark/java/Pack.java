// Makes the jar of the compiled classes, since a Java runtime has no `jar` command.
package ferrodml;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.util.jar.JarEntry;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;

public final class Pack {
    /** The arguments are the folder of this package's classes, and the jar. */
    public static void main(String[] args) throws IOException {
        JarOutputStream jar = new JarOutputStream(new FileOutputStream(args[1]), new Manifest());
        for (File file : new File(args[0]).listFiles()) {
            jar.putNextEntry(new JarEntry("ferrodml/" + file.getName()));
            jar.write(Files.readAllBytes(file.toPath()));
        }
        jar.close();
    }
}
